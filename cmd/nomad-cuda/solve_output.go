package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/nomad-cuda/nomad-cuda/solver"
	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// checkSolutionPath finds out before a long solve whether its solution can be
// written, and returns the file to replace: the target, if path is a link.
func checkSolutionPath(path, modelPath string) (string, error) {
	if existing, err := os.Stat(path); err == nil {
		if !existing.Mode().IsRegular() {
			return "", solutionError(path, errors.New("it is not a regular file"))
		}
		if model, err := os.Stat(modelPath); err == nil && os.SameFile(existing, model) {
			return "", solutionError(path, errors.New("it is the model"))
		}
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
	}
	file, err := newSolutionFile(path)
	if err == nil {
		err = file.Cleanup()
	}
	return path, solutionError(path, err)
}

func newSolutionFile(path string) (*renameio.PendingFile, error) {
	return renameio.NewPendingFile(path,
		renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
}

func writeSolutionFile(path string, model *lp.Model, result solver.Result) error {
	file, err := newSolutionFile(path)
	if err != nil {
		return solutionError(path, err)
	}
	if err = solver.WriteSolution(file, model, result); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	return solutionError(path, errors.Join(err, file.Cleanup()))
}

func solutionError(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write the solution to %q: %w", path, err)
}
