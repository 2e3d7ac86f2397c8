package supervisor

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/proc"
)

const (
	// An open that is not traced to the task within attributionWindow was
	// someone else's. A task that dies sooner gets no benefit of the doubt.
	attributionWindow = time.Second
	attributionPeriod = 50 * time.Millisecond
)

// contexts tracks whether any program of a task, whatever it is, holds a CUDA
// context. The kernel reports each open of the GPUs' device files, though not
// by whom, and the task's descriptors then tell whether it was the task.
type contexts struct {
	nodes []string
	// blind is set if the files cannot be watched, so nothing can be ruled out.
	blind bool

	opened  chan struct{}
	recheck <-chan time.Time
	// doubtUntil is set while an open has not been traced.
	doubtUntil time.Time

	used bool
	// holders are the processes that had a context when the stop began, and have
	// not been seen to give it up in order. It is nil until then.
	holders      map[int]bool
	killedHolder bool
}

func watchContexts(nodes []string) *contexts {
	c := &contexts{opened: make(chan struct{}, 1)}
	if len(nodes) > 0 && c.watch(nodes) != nil {
		c.blind, c.used = true, true
	}
	return c
}

func (c *contexts) watch(nodes []string) error {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return err
	}
	events := os.NewFile(uintptr(fd), "inotify")
	for _, node := range nodes {
		// In its own mount namespace, a task has the file under the given name.
		c.nodes = append(c.nodes, node)
		if node, err = filepath.EvalSymlinks(node); err == nil {
			_, err = unix.InotifyAddWatch(fd, node, unix.IN_OPEN)
		}
		if err != nil {
			events.Close()
			return err
		}
		c.nodes = append(c.nodes, node)
	}
	go func() {
		for buffer := make([]byte, 1024); ; {
			if _, err := events.Read(buffer); err != nil {
				return
			}
			select {
			case c.opened <- struct{}{}:
			default:
			}
		}
	}()
	return nil
}

func (c *contexts) sawOpen() {
	c.doubtUntil = time.Now().Add(attributionWindow)
	if c.recheck == nil {
		c.attribute()
	}
}

// attribute looks again for a while: the report can come before the descriptor.
func (c *contexts) attribute() {
	c.recheck = nil
	switch found := c.sample(); {
	case len(found) == 0 && time.Now().Before(c.doubtUntil):
		c.recheck = time.After(attributionPeriod)
	case c.holders != nil:
		maps.Copy(c.holders, found)
		fallthrough
	default:
		c.doubtUntil = time.Time{}
	}
}

// sample returns the processes that hold a context now, or hide whether they do.
func (c *contexts) sample() map[int]bool {
	found := map[int]bool{}
	if len(c.nodes) == 0 {
		return found
	}
	for _, pid := range proc.Descendants(os.Getpid()) {
		if open, err := proc.HasOpen(pid, c.nodes); open || errors.Is(err, fs.ErrPermission) && proc.Alive(pid) {
			found[pid], c.used = true, true
		}
	}
	return found
}

func (c *contexts) beforeStop() { c.holders = c.sample() }

// beforeKill lets off the processes that have released their context and then
// failed to exit.
func (c *contexts) beforeKill() {
	holding := c.sample()
	if len(holding) > 0 {
		c.killedHolder = true
	}
	if !c.killedHolder {
		maps.DeleteFunc(c.holders, func(pid int, _ bool) bool { return proc.Alive(pid) })
	}
}

func (c *contexts) died(d death) {
	switch {
	case !c.holders[d.pid]:
	case d.exit.FatalSignal() != 0:
		c.killedHolder = true
	default:
		delete(c.holders, d.pid)
	}
}

// use sums up, after the last process. Only a stop shows who held a context at
// the end: a process that is killed from outside takes its descriptors with it.
func (c *contexts) use(stopped bool) health.CUDAUse {
	untraced := !c.doubtUntil.IsZero() || len(c.opened) > 0
	switch {
	case c.blind, c.killedHolder, len(c.holders) > 0, !stopped && (c.used || untraced):
		return health.MayHoldContext
	case c.used:
		return health.ReleasedContext
	default:
		return ""
	}
}
