package disk

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASoundDirectoryPassesAndIsLeftEmpty(t *testing.T) {
	dir := t.TempDir()
	result := NewChecker(Config{}).Check(t.Context(), Paths{AllocRoot: dir, State: dir}, Spare)
	if entries, _ := os.ReadDir(dir); result.Problem != "" || result.Free == 0 || len(entries) != 0 {
		t.Errorf("the check gave %+v and left %v", result, entries)
	}
}

func TestOnlyAWriteFindsAPathThatTakesNone(t *testing.T) {
	checker := NewChecker(Config{ScratchPaths: []string{"/proc"}})
	if result := checker.Check(t.Context(), Paths{}, Room); result.Problem != "" {
		t.Errorf("a filesystem of no size has the problem %q", result.Problem)
	}
	if result := checker.Check(t.Context(), Paths{}, Write); !strings.HasPrefix(result.Problem, "/proc: cannot write") || result.Full || !result.Scratch {
		t.Errorf("the check gave %+v", result)
	}
}

func TestAnAllocationsSizeLeavesOutWhatItLinksTo(t *testing.T) {
	const size = 1 << 20
	alloc, elsewhere := t.TempDir(), t.TempDir()
	for _, dir := range []string{alloc, elsewhere} {
		if err := os.WriteFile(filepath.Join(dir, "out"), []byte(strings.Repeat("x", size)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Symlink(elsewhere, filepath.Join(alloc, "link")); err != nil {
		t.Fatal(err)
	}
	if got := sizeOf(alloc); got < size || got >= 2*size {
		t.Errorf("the size is %d, want about %d", got, size)
	}
}
