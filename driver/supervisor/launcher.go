package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/nomad-cuda/nomad-cuda/driver/cgroup"
	"github.com/nomad-cuda/nomad-cuda/driver/confine"
)

// launcher starts processes as the task: with its user, environment, limits and
// confinement.
type launcher struct {
	spec Spec
	jail *confine.Jail
	door *cgroup.Door
}

func newLauncher(dir string, spec Spec) (*launcher, error) {
	l := &launcher{spec: spec}
	l.spec.Env = append(slices.Clip(spec.Env), marker(dir))
	var err error
	if l.door, err = spec.Cgroup.OpenDoor(); err != nil {
		return nil, fmt.Errorf("opening the task's cgroup: %w", err)
	}
	l.jail, err = confine.Enter(spec.Confinement, dir)
	return l, err
}

// start runs args in a session of its own. If path is empty, it looks for the
// program where raw_exec does, but with the task's eyes.
func (l *launcher) start(path string, args []string, stdio [3]*os.File, terminal bool) (pid int, err error) {
	attr := &syscall.ProcAttr{
		Dir:   l.spec.Dir,
		Env:   l.spec.Env,
		Files: []uintptr{stdio[0].Fd(), stdio[1].Fd(), stdio[2].Fd()},
		// The death signal is tied to the jail's thread, which ends with the process.
		Sys: &syscall.SysProcAttr{Setsid: true, Setctty: terminal, Credential: l.spec.User, Pdeathsig: syscall.SIGKILL},
	}
	candidates := []string{path}
	if path == "" {
		candidates = l.candidates(args[0])
	}
	l.jail.Do(func() {
		for _, candidate := range candidates {
			if info, missing := os.Stat(candidate); len(candidates) > 1 && (missing != nil || info.IsDir()) {
				continue
			}
			failure := l.door.Fork(attr.Sys, func() (err error) {
				pid, err = syscall.ForkExec(candidate, args, attr)
				return err
			})
			if err = cmp.Or(err, failure); !errors.Is(failure, syscall.EACCES) {
				err = failure
				return
			}
		}
	})
	switch {
	case err != nil:
		return 0, fmt.Errorf("cannot run %q in %s: %w%s", args[0], l.spec.Dir, err, l.hint(err))
	case pid == 0:
		return 0, fmt.Errorf("command %q is not in the task's directory, in its local/ or on its PATH%s", args[0], l.hint(syscall.ENOENT))
	}
	return pid, nil
}

func (l *launcher) candidates(command string) []string {
	if filepath.IsAbs(command) {
		return []string{command}
	}
	dirs := []string{filepath.Join(l.spec.Dir, "local"), l.spec.Dir}
	for _, variable := range l.spec.Env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok && !strings.Contains(command, "/") {
			dirs = append(dirs, slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool { return !filepath.IsAbs(dir) })...)
		}
	}
	for i, dir := range dirs {
		dirs[i] = filepath.Join(dir, command)
	}
	return dirs
}

func (l *launcher) hint(err error) string {
	if l.spec.Confinement.Files() && (errors.Is(err, os.ErrNotExist) || errors.Is(err, os.ErrPermission)) {
		return " (of the node's files, a task sees only the system's and the driver's confinement.read_paths)"
	}
	return ""
}

// giveToTask lets the task reopen a pipe or terminal, as /dev/stdout.
func giveToTask(file *os.File, user *syscall.Credential) {
	if user != nil {
		_ = file.Chown(int(user.Uid), int(user.Gid))
	}
}
