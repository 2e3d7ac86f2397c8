package driver

import (
	"context"
	"syscall"
	"time"

	"github.com/nomad-cuda/nomad-cuda/driver/supervisor"
	"github.com/nomad-cuda/nomad-cuda/health"
)

// haltGrace is for a task that a fault has ruined. It is short, because the job
// waits, but lets the task release its other contexts in order.
const haltGrace = 2 * time.Second

// task is an attempt that has a supervisor.
type task struct {
	entry
	supervisor *supervisor.Client
	detach     context.CancelFunc

	// released is closed once result is set, and its events are on their way.
	released chan struct{}
	result   Result
}

// attach joins a task's supervisor to the monitor, in both directions.
func (d *Driver) attach(e entry) *task {
	ctx, detach := context.WithCancel(d.background)
	t := &task{entry: e, supervisor: supervisor.Attach(ctx, d.dirOf(e.Attempt.ID)), detach: detach, released: make(chan struct{})}
	d.mu.Lock()
	d.tasks[e.Attempt.ID] = t
	d.mu.Unlock()
	d.group.Go(func() { d.report(ctx, t) })
	d.group.Go(func() { d.obey(ctx, t) })
	return t
}

// report tells the rules what happens to a task.
func (d *Driver) report(ctx context.Context, t *task) {
	told := map[health.Fault]bool{}
	_, _ = t.supervisor.Until(ctx, func(status supervisor.Status) bool {
		faults, exit := status.Evidence(t.Solver)
		for _, fault := range faults {
			if !told[fault] {
				told[fault] = true
				d.monitor.Tell(health.TaskFaulted{Task: t.Attempt.ID, Fault: fault})
			}
		}
		if exit != nil {
			d.monitor.Tell(health.TaskExited{Task: t.Attempt.ID, Exit: *exit})
		}
		return exit != nil
	})
}

// obey does to a task what the rules say.
func (d *Driver) obey(ctx context.Context, t *task) {
	announced, halted := 0, false
	record, err := d.awaitRecord(ctx, t.Attempt.ID, func(record *health.Task) bool {
		d.announce(t.Attempt, record.Notices[announced:])
		announced = len(record.Notices)
		if record.Halt && !halted {
			halted = true
			t.supervisor.Stop(syscall.SIGTERM, haltGrace)
		}
		return record.Phase == health.Released
	})
	if err != nil {
		return
	}
	t.result = Result{Code: record.Exit.Code, Signal: record.Exit.Signal, Failure: record.Failure}
	close(t.released)
	if record.Superseded {
		// Nomad has lost track of it, and will never ask.
		d.forget(t.Attempt.ID)
	}
}
