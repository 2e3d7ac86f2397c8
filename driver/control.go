package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nomad-cuda/nomad-cuda/health"
)

// Result is a task's end as Nomad is to see it.
type Result struct {
	Code, Signal int
	OOM          bool
	// Failure, if set, makes it a failure whatever the code.
	Failure string
}

// Wait returns when the rules let Nomad know that the task has ended, which may
// be later than its end: until then, its GPU cannot be given to another job.
func (d *Driver) Wait(ctx context.Context, id string) (Result, error) {
	t, err := d.task(id)
	if err != nil {
		return Result{}, err
	}
	return t.wait(ctx)
}

func (t *task) wait(ctx context.Context) (Result, error) {
	select {
	case <-t.released:
		return t.result, nil
	case <-ctx.Done():
		return Result{}, ctx.Err()
	}
}

// Stop sends the task a signal, by default SIGINT, and kills what is left of it
// after timeout. It returns as [Driver.Wait] does.
func (d *Driver) Stop(ctx context.Context, id, signalName string, timeout time.Duration) error {
	t, err := d.task(id)
	if err != nil {
		return err
	}
	return d.stopTask(ctx, t, d.stopSignal(t, signalName), timeout)
}

// stopSignal reads a job's kill_signal. Refusing a bad one would leave the task
// running for good.
func (d *Driver) stopSignal(t *task, name string) syscall.Signal {
	signal, err := parseSignal(cmp.Or(name, "SIGINT"))
	if err != nil {
		d.announce(t.Attempt, []health.Notice{{At: time.Now(), Message: fmt.Sprintf("Stopping with SIGINT, since kill_signal is an %v", err)}})
		return syscall.SIGINT
	}
	return signal
}

func (d *Driver) stopTask(ctx context.Context, t *task, signal syscall.Signal, timeout time.Duration) error {
	d.monitor.Tell(health.TaskCancelled{Task: t.Attempt.ID})
	t.supervisor.Stop(signal, timeout)
	_, err := t.wait(ctx)
	return err
}

// Signal signals the task's main process.
func (d *Driver) Signal(id, signalName string) error {
	t, err := d.task(id)
	if err != nil {
		return err
	}
	signal, err := parseSignal(signalName)
	if err != nil {
		return err
	}
	return t.supervisor.Signal(signal)
}

func parseSignal(name string) (syscall.Signal, error) {
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG"))
	if signal == 0 {
		return 0, fmt.Errorf("unknown signal %q", name)
	}
	return signal, nil
}

// Destroy releases all that a task holds. With force, it first kills the task.
func (d *Driver) Destroy(ctx context.Context, id string, force bool) error {
	t, err := d.task(id)
	if err != nil {
		return err
	}
	if !t.over() {
		if !force {
			return errors.New("the task is still running")
		}
		if err := d.Stop(ctx, id, "SIGKILL", 0); err != nil {
			return err
		}
	}
	d.forget(id)
	return nil
}

// Inspection is a task at one moment.
type Inspection struct {
	Attempt        health.Attempt
	PID            int
	Cgroups        []string
	Started, Ended time.Time
	// Result is nil until [Driver.Wait] would return.
	Result *Result
}

// Inspect describes a task.
func (d *Driver) Inspect(id string) (Inspection, error) {
	t, err := d.task(id)
	if err != nil {
		return Inspection{}, err
	}
	status := t.supervisor.Status()
	inspection := Inspection{Attempt: t.Attempt, PID: status.PID, Cgroups: t.Cgroup.Dirs(), Started: status.Started}
	if t.over() {
		inspection.Ended, inspection.Result = status.Ended, &t.result
	}
	return inspection, nil
}
