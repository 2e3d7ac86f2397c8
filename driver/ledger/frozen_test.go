package ledger

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nomad-cuda/nomad-cuda/internal/frozen"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
)

func TestReleasedEntriesOpenWhole(t *testing.T) {
	frozen.Open(t, format, "v1/every-field/task.json")
	frozen.Open(t, format, "v2/every-field/task.json")
	want := frozen.Open(t, format, "v1/state/tasks/*/task.json")

	l, key := Ledger{frozen.Dir(t, "v1/state/tasks")}, KeyOf(want.Attempt.ID)
	if keys, err := l.Keys(); err != nil || !slices.Equal(keys, []Key{key}) {
		t.Errorf("the ledger lists %v, %v; want %s", keys, err, key)
	}
	if got, err := l.Read(key); err != nil || got.Attempt.ID != want.Attempt.ID {
		t.Errorf("the entry is %+v, %v", got, err)
	}
}

func TestANewerEntryOutlastsARelease(t *testing.T) {
	l, key := Ledger{t.TempDir()}, KeyOf("task")
	path := filepath.Join(l.Dir(key), "released.json")
	if err := errors.Join(os.Mkdir(l.Dir(key), 0o700), os.WriteFile(path, []byte(frozen.Newer), 0o600)); err != nil {
		t.Fatal(err)
	}
	err := l.Release(key)
	if kept, _ := os.ReadFile(path); !errors.Is(err, record.ErrNewer) || string(kept) != frozen.Newer {
		t.Errorf("the release gave %v, and left %q", err, kept)
	}
}
