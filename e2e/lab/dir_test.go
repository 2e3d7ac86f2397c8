package lab

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func touch(t *testing.T, text string, elements ...string) string {
	t.Helper()
	path := filepath.Join(elements...)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestReusedDirLosesOnlyTheLabsFiles(t *testing.T) {
	dir := t.TempDir()
	first, err := claimDir(dir, []string{"node1", "node2"})
	if err != nil {
		t.Fatal(err)
	}
	ours := []string{touch(t, "", dir, "node1", "log"), touch(t, "", dir, "node2", "log")}
	foreign := []string{touch(t, "", dir, "notes"), touch(t, "", dir, "node3", "notes")}

	if _, err := claimDir(dir, []string{"node1"}); err == nil || !strings.Contains(err.Error(), "already running") {
		t.Errorf("a second lab in the directory got %v", err)
	}
	if ok, err := running(dir); !ok || err != nil {
		t.Errorf("running = %v, %v while the directory is claimed", ok, err)
	}
	releaseDir(first)
	if ok, err := running(dir); ok || err != nil {
		t.Errorf("running = %v, %v after the lab ended", ok, err)
	}
	if _, err := claimDir(dir, []string{"node1", "node3"}); err == nil || !strings.Contains(err.Error(), "node3 is in the way") {
		t.Errorf("a lab that needs a foreign directory's name got %v", err)
	}
	if !exists(ours[0]) {
		t.Error("a refused lab removed the previous one's files")
	}

	second, err := claimDir(dir, []string{"node1"})
	if err != nil {
		t.Fatal(err)
	}
	defer second.Close()
	for i := range ours {
		if exists(ours[i]) || !exists(foreign[i]) {
			t.Errorf("want %s removed and %s kept", ours[i], foreign[i])
		}
	}
}

func TestForeignManifestIsRefused(t *testing.T) {
	for _, text := range []string{"notes\n", manifestHeader + "../lab/notes\n"} {
		dir := filepath.Join(t.TempDir(), "lab")
		notes := touch(t, "", dir, "notes")
		touch(t, text, dir, manifestFile)
		if _, err := claimDir(dir, nil); err == nil || !exists(notes) {
			t.Errorf("manifest %q: error %v, notes kept: %v", text, err, exists(notes))
		}
	}
}
