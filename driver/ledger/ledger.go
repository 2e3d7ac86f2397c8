// Package ledger records all that each task holds on a node, before it is taken,
// and releases it. Whatever was interrupted, a later release finishes.
package ledger

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nomad-cuda/nomad-cuda/driver/cgroup"
	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
)

// An entry's file has the first name while the task lives, and the second once
// its release has begun. Renaming works on a full disk.
const (
	openFile   = "task.json"
	closedFile = "released.json"
)

const keyBytes = 12

// Key names an entry, and its directory.
type Key string

// KeyOf hashes a task's id, which holds slashes and a name of the user's choosing.
func KeyOf(id string) Key {
	sum := sha256.Sum256([]byte(id))
	return Key(hex.EncodeToString(sum[:keyBytes]))
}

// Entry is what one start of a task holds. So does its directory, which has the
// supervisor's socket and records, and by which its processes are found.
type Entry struct {
	// Attempt names the GPUs.
	Attempt health.Attempt `json:"attempt"`
	Cgroup  cgroup.Group   `json:"cgroup,omitzero"`
	// Solver is set for the built-in solver, whose exit codes are known.
	Solver bool `json:"solver,omitempty"`
	// Boot tells the processes of this boot from those of another.
	Boot string `json:"boot"`
	// Cores is the task's share of the CPUs, and MHz the same in Nomad's unit.
	Cores float64 `json:"cores,omitempty"`
	MHz   int64   `json:"mhz,omitempty"`
}

var format = record.Format[Entry]{Version: 1}

// Validate has an entry count as corrupt if it does not say whose it is.
func (e Entry) Validate() error {
	if e.Attempt.ID == "" {
		return errors.New("it names no task")
	}
	return nil
}

// Ledger is a directory of entries. Calls for one key must not overlap.
type Ledger struct{ Root string }

// Dir is an entry's directory.
func (l Ledger) Dir(key Key) string { return filepath.Join(l.Root, string(key)) }

// Write records an entry, so that it outlasts a loss of power.
func (l Ledger) Write(e Entry) error {
	dir := l.Dir(KeyOf(e.Attempt.ID))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return format.Write(filepath.Join(dir, openFile), e)
}

// Read returns the entry of a task whose release has not begun.
func (l Ledger) Read(key Key) (Entry, error) {
	return format.Read(filepath.Join(l.Dir(key), openFile))
}

// Keys lists the entries, in any state. It ignores what it did not make.
func (l Ledger) Keys() ([]Key, error) {
	found, err := os.ReadDir(l.Root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var keys []Key
	for _, file := range found {
		if sum, err := hex.DecodeString(file.Name()); err == nil && len(sum) == keyBytes && file.IsDir() {
			keys = append(keys, Key(file.Name()))
		}
	}
	return keys, err
}

// Holding is one sort of thing that an entry holds.
type Holding struct {
	Name string
	// Release succeeds if nothing is left, whoever removed it. For an entry that
	// was never written or is corrupt, it is given the zero Entry.
	Release func(dir string, e Entry) error
}

// Release tries every holding, whatever becomes of the others. The entry stays
// until all are released, and the error says why each of the rest is not.
func (l Ledger) Release(key Key, holdings ...Holding) error {
	dir := l.Dir(key)
	var errs []error
	path := filepath.Join(dir, closedFile)
	if err := os.Rename(filepath.Join(dir, openFile), path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		path, errs = filepath.Join(dir, openFile), append(errs, err)
	}
	e, err := format.Read(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, record.ErrCorrupt) {
		errs = append(errs, err)
	}
	for _, holding := range holdings {
		if err := holding.Release(dir, e); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", holding.Name, err))
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	return os.RemoveAll(dir)
}
