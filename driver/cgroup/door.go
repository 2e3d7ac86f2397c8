package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// Door starts processes inside a group, so that none runs outside it even for a
// moment. It works from a thread that can no longer see the hierarchies.
type Door struct {
	v2 *os.File
	// in and out are v1 task lists: the group's, and those above it.
	in, out []*os.File
}

// OpenDoor opens the door of a group that exists.
func (g Group) OpenDoor() (*Door, error) {
	d := &Door{}
	if g.V2 != "" {
		var err error
		d.v2, err = os.Open(g.V2)
		return d, err
	}
	dirs := g.Dirs()
	if g.SharedCPUs != "" {
		dirs = append(dirs, g.SharedCPUs)
	}
	for _, dir := range dirs {
		in, errIn := os.OpenFile(filepath.Join(dir, "tasks"), os.O_WRONLY, 0)
		out, errOut := os.OpenFile(filepath.Join(dir, "..", "tasks"), os.O_WRONLY, 0)
		d.in, d.out = append(d.in, in), append(d.out, out)
		if err := errors.Join(errIn, errOut); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// Fork calls fork, which must start one process with attr. The caller must be
// locked to a thread other than the main one: on v1, where a child is born into
// its parent thread's groups, that thread steps in and out again.
func (d *Door) Fork(attr *syscall.SysProcAttr, fork func() error) error {
	if d.v2 != nil {
		attr.UseCgroupFD, attr.CgroupFD = true, int(d.v2.Fd())
	}
	// A thread that fails to leave only counts against the pid limit.
	defer func() { _ = moveThread(d.out) }()
	if err := moveThread(d.in); err != nil {
		return fmt.Errorf("joining the task's cgroup: %w", err)
	}
	return fork()
}

func moveThread(lists []*os.File) error {
	var errs []error
	for _, list := range lists {
		_, err := list.WriteString("0")
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
