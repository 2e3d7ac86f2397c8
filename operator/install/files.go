package install

import (
	"bytes"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"

	"github.com/nomad-cuda/nomad-cuda/internal/self"
)

const module = "github.com/nomad-cuda/nomad-cuda"

// IsOurs reports whether path is, or leads to, some release of nomad-cuda. It does
// not run the file.
func IsOurs(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	build, err := buildinfo.ReadFile(path)
	return err == nil && build.Main.Path == module
}

// actionAt says how a path that is not yet as it should be gets so.
func actionAt(path string) (Action, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return Create, nil
	} else if err != nil {
		return "", err
	}
	target, _ := os.Readlink(path)
	if _, err := os.Stat(path); IsOurs(path) || errors.Is(err, fs.ErrNotExist) && filepath.Base(target) == self.Name {
		return Replace, nil
	}
	return "", fmt.Errorf("%s exists and is not nomad-cuda; move it away first", path)
}

// programStep replaces by renaming, so that running plugins and supervisors keep
// the old file, and none starts from half of the new one.
func programStep(source, path string) (Step, error) {
	step := Step{Action: Keep, Path: path, What: "the program"}
	program, err := os.ReadFile(source)
	if err != nil {
		return step, err
	}
	if step.Action, err = actionAt(path); step.Action == Replace {
		// A link is not kept: it may lead to a plugin's file, which is about to lead here.
		info, errStat := os.Lstat(path)
		if present, _ := os.ReadFile(path); errStat == nil && info.Mode().IsRegular() && info.Mode()&0o555 == 0o555 && bytes.Equal(present, program) {
			step.Action = Keep
		}
	}
	step.do = func() error {
		if err := makeDir(filepath.Dir(path), 0o755, account{uid: -1, gid: -1}); err != nil {
			return err
		}
		return renameio.WriteFile(path, program, 0o755, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o755))
	}
	return step, err
}

func linkStep(path, program string, owner account) (step Step, err error) {
	step = Step{Action: Keep, Path: path, What: "a link to the program"}
	if target, _ := os.Readlink(path); target != program {
		step.Action, err = actionAt(path)
	}
	step.do = func() error {
		if err := makeDir(filepath.Dir(path), 0o755, owner); err != nil {
			return err
		}
		return renameio.Symlink(program, path)
	}
	return step, err
}

func stateStep(dir string, owner account) (Step, error) {
	step := Step{Action: Keep, Path: dir, What: "the node's state", do: func() error { return makeDir(dir, 0o700, owner) }}
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		step.Action = Create
	case err != nil:
		return step, err
	case !info.IsDir():
		return step, fmt.Errorf("the state_dir %s is not a directory", dir)
	case owner.uid != 0 && int(info.Sys().(*syscall.Stat_t).Uid) != owner.uid:
		return step, fmt.Errorf("the state_dir %s does not belong to the agent's user", dir)
	}
	return step, nil
}

// makeDir gives what it makes to owner, whatever the umask. That may include the
// data_dir of an agent that has never run.
func makeDir(dir string, mode fs.FileMode, owner account) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDir(filepath.Dir(dir), 0o755, owner); err != nil {
		return err
	}
	if err := os.Mkdir(dir, mode); err != nil {
		return err
	}
	return errors.Join(os.Chmod(dir, mode), os.Lchown(dir, owner.uid, owner.gid))
}

// createFile makes path appear whole, and fails if it exists.
func createFile(path string, content []byte) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".nomad-cuda-*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name()) //nolint:errcheck // Nomad reads no file of that name.
	_, err = file.Write(content)
	if err := errors.Join(err, file.Chmod(0o644), file.Sync(), file.Close()); err != nil {
		return err
	}
	return os.Link(file.Name(), path)
}
