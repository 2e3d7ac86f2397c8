// Package labtest gives a test a lab of its own.
package labtest

import (
	"os"
	"testing"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
)

// Start starts a lab, in a Dir unless config names a directory, and closes it
// when the test ends. A failed test shows the end of each Nomad client's log.
func Start(t testing.TB, config lab.Config) *lab.Lab {
	t.Helper()
	if config.Dir == "" {
		config.Dir = Dir(t)
	}
	if config.Progress == nil {
		config.Progress = t.Output()
	}
	l, err := lab.Start(t.Context(), config)
	if err != nil {
		t.Fatalf("start the lab: %v", err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			for _, node := range l.Nodes {
				t.Log(node.Agent.LogTail())
			}
		}
		if err := l.Close(); err != nil {
			t.Errorf("close the lab: %v", err)
		}
	})
	return l
}

// Dir makes a temporary directory that a failed test keeps. Unlike t.TempDir's,
// a task's user can read it, and its path is short enough for Unix sockets.
func Dir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "lab")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("Logs and data are kept in %s", dir)
		} else if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return dir
}
