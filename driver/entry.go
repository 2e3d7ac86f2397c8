package driver

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"

	"github.com/nomad-cuda/nomad-cuda/driver/supervisor"
	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/proc"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
)

const (
	tasksDir  = "tasks"
	entryFile = "task.json"
)

// entry is written before a task is started, so that it can always be found.
type entry struct {
	Attempt health.Attempt `json:"attempt"`
	// Solver is set for the built-in solver, whose exit codes are known.
	Solver bool   `json:"solver,omitempty"`
	Boot   string `json:"boot"`
}

var entryFormat = record.Format[entry]{Version: 1}

// dirOf hashes the id, which holds slashes and a name of the user's choosing.
func (d *Driver) dirOf(id string) string {
	sum := sha256.Sum256([]byte(id))
	return filepath.Join(d.config.Monitor.StateDir, tasksDir, hex.EncodeToString(sum[:12]))
}

func (d *Driver) writeEntry(e entry) error {
	dir := d.dirOf(e.Attempt.ID)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return entryFormat.Write(filepath.Join(dir, entryFile), e)
}

// survivingEntries returns those of this boot, and those whose task ended before
// it. It removes the rest: a reboot is no fault of a GPU or of a job.
func (d *Driver) survivingEntries() []entry {
	root := filepath.Join(d.config.Monitor.StateDir, tasksDir)
	dirs, _ := os.ReadDir(root)
	var entries []entry
	for _, name := range dirs {
		dir := filepath.Join(root, name.Name())
		e, err := entryFormat.Read(filepath.Join(dir, entryFile))
		switch {
		case errors.Is(err, record.ErrNewer), errors.Is(err, record.ErrCorrupt):
			d.log.Error("cannot take up a task", "error", err)
		case err == nil && (e.Boot == proc.BootID() || endedByItself(dir)):
			entries = append(entries, e)
		default:
			_ = os.RemoveAll(dir)
		}
	}
	return entries
}

func endedByItself(dir string) bool {
	status, err := supervisor.Stored(dir)
	return err == nil && status.Exit != nil && !status.Exit.Interrupted && status.Exit.Signal == 0
}
