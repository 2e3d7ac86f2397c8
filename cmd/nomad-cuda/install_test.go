package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestADryRunChangesNothingAndNamesWhatIsInTheWay(t *testing.T) {
	dir := t.TempDir()
	config := fmt.Sprintf("data_dir = %q\nclient { enabled = true }\nplugin \"nomad-device-nvidia\" {}", dir)
	if err := os.WriteFile(filepath.Join(dir, "nomad.hcl"), []byte(config), 0o644); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	args := []string{"install", "-dry-run", "-config", dir, "-bin-dir", filepath.Join(dir, "bin"), "-state-dir", filepath.Join(dir, "the node's")}
	if code := run(args, streams{out: &out, err: &out}); code != exitBadNews {
		t.Errorf("it exited %d", code)
	}
	for _, want := range []string{
		"Would create  " + dir + "/plugins/nomad-driver-cuda", `Delete the block plugin "nomad-device-nvidia"`, "Restart the Nomad agent",
		"='" + dir + `/the node'\''s'`,
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 1 {
		t.Errorf("it left %v", entries)
	}
}
