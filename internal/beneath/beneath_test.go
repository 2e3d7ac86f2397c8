package beneath_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/nomad-cuda/nomad-cuda/internal/beneath"
)

func TestNoLinkIsFollowed(t *testing.T) {
	dir := t.TempDir()
	made, err := beneath.Make(dir, "real/file", false)
	if err := errors.Join(err, made.Close(), os.Symlink("real", filepath.Join(dir, "way")), os.Symlink("file", filepath.Join(dir, "real", "end"))); err != nil {
		t.Fatal(err)
	}
	for rel, want := range map[string]error{
		"real/file": nil, "way/file": beneath.ErrLink, "real/end": beneath.ErrLink, "real/absent": fs.ErrNotExist, "../x": fs.ErrInvalid,
	} {
		file, err := beneath.Open(dir, rel, os.O_RDONLY)
		if file.Close(); !errors.Is(err, want) {
			t.Errorf("opening %s gave %v, want %v", rel, err, want)
		}
	}
	if _, err := beneath.Make(dir, "way/new", true); !errors.Is(err, beneath.ErrLink) {
		t.Errorf("making a directory behind a link gave %v", err)
	}
}
