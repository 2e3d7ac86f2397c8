package supervisor

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/proc"
)

const (
	// stragglerGrace is for processes that outlive a main one that ended unasked.
	stragglerGrace = 2 * time.Second
	// shutdownGrace is for a task whose supervisor is told to end.
	shutdownGrace = 5 * time.Second
	// killPeriod paces the killing of a tree that forks meanwhile.
	killPeriod = 50 * time.Millisecond
)

// tree is a task's processes. The supervisor adopts any orphan among them, so
// neither setsid nor a double fork leaves it.
type tree struct {
	main     int
	deaths   chan death
	contexts *contexts

	exit      health.Exit
	mainEnded bool

	stopSignal syscall.Signal
	killAt     time.Time
	kill       <-chan time.Time
}

type death struct {
	pid  int
	exit health.Exit
}

func startTree(spec Spec, marker string, output [2]*os.File, contexts *contexts) (*tree, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("adopting orphans: %w", err)
	}
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	pid, err := syscall.ForkExec(spec.Path, spec.Args, &syscall.ProcAttr{
		Dir:   spec.Dir,
		Env:   append(spec.Env, marker),
		Files: []uintptr{null.Fd(), output[0].Fd(), output[1].Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true, Credential: spec.User, Pdeathsig: syscall.SIGKILL},
	})
	if err != nil {
		return nil, fmt.Errorf("cannot run %q in %s: %w", spec.Args[0], spec.Dir, err)
	}
	t := &tree{main: pid, deaths: make(chan death), contexts: contexts, stopSignal: syscall.SIGTERM}
	go t.reap()
	return t, nil
}

// reap closes deaths when no child is left.
func (t *tree) reap() {
	defer close(t.deaths)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return
		case status.Signaled():
			t.deaths <- death{pid, health.KilledBy(int(status.Signal()))}
		default:
			t.deaths <- death{pid, health.Exit{Code: status.ExitStatus()}}
		}
	}
}

// run returns when the last process is gone.
func (t *tree) run(requests <-chan request, shutdown <-chan os.Signal, firstUse func()) health.Exit {
	for {
		usedBefore := t.contexts.used
		select {
		case d, more := <-t.deaths:
			if !more {
				return t.outcome()
			}
			t.died(d)
		case r := <-requests:
			if r.Stop {
				t.stop(r.Signal, r.Timeout)
			} else if r.Signal != 0 && !t.mainEnded {
				_ = syscall.Kill(t.main, r.Signal)
			}
		case <-shutdown:
			t.stop(syscall.SIGTERM, shutdownGrace)
		case <-t.kill:
			t.contexts.beforeKill()
			signalAll(syscall.SIGKILL)
			t.kill = time.After(killPeriod)
		case <-t.contexts.opened:
			t.contexts.sawOpen()
		case <-t.contexts.recheck:
			t.contexts.attribute()
		}
		if t.contexts.used && !usedBefore {
			firstUse()
		}
	}
}

// stop asks only the main process, which knows how best to end the others.
func (t *tree) stop(signal syscall.Signal, timeout time.Duration) {
	if !t.mainEnded && !t.exit.Interrupted {
		t.exit.Interrupted, t.stopSignal = true, signal
		t.contexts.beforeStop()
		_ = syscall.Kill(t.main, signal)
	}
	t.killWithin(timeout)
}

func (t *tree) killWithin(d time.Duration) {
	if at := time.Now().Add(d); t.killAt.IsZero() || at.Before(t.killAt) {
		t.killAt, t.kill = at, time.After(d)
	}
}

func (t *tree) died(d death) {
	t.contexts.died(d)
	if d.pid != t.main || t.mainEnded {
		return
	}
	t.mainEnded = true
	t.exit.Code, t.exit.Signal = d.exit.Code, d.exit.Signal

	// The rest get their chance to release the GPU in order, too.
	if !t.exit.Interrupted {
		t.contexts.beforeStop()
		t.killWithin(stragglerGrace)
	}
	signalAll(t.stopSignal)
}

func (t *tree) outcome() health.Exit {
	t.exit.CUDA = t.contexts.use(t.exit.Interrupted)
	t.exit.KilledStragglers = t.contexts.killedHolder
	return t.exit
}

func signalAll(signal syscall.Signal) {
	for _, pid := range proc.Descendants(os.Getpid()) {
		_ = syscall.Kill(pid, signal)
	}
}
