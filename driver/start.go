package driver

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/nomad-cuda/nomad-cuda/driver/supervisor"
	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/health/monitor"
	"github.com/nomad-cuda/nomad-cuda/internal/proc"
	"github.com/nomad-cuda/nomad-cuda/internal/text"
)

// maxReason bounds an error that may quote the job, in the node's records.
const maxReason = 400

// Start returns once the task is running. An error fails the allocation, past
// its restart policy. Asked again for the same id, as after a crash of the
// plugin, it starts no second copy.
func (d *Driver) Start(ctx context.Context, spec TaskSpec) error {
	if t, err := d.task(spec.ID); err == nil {
		return d.awaitStart(ctx, t)
	}
	attempt := d.attempt(spec)
	d.monitor.Identify(monitor.Identity{ID: spec.NodeID, Name: spec.NodeName, AllocRoot: filepath.Dir(spec.AllocDir)})
	process, err := d.process(spec, attempt.GPUs)
	if err != nil {
		return d.Reject(spec, err)
	}
	if err := d.admit(ctx, attempt); err != nil {
		d.forget(spec.ID)
		return err
	}

	// From here on, a failure may be the node's, and the rules judge it.
	if process.Path == "" {
		if process.Path, err = findCommand(spec.Command, spec.dir(), spec.Env["PATH"]); err != nil {
			return d.failStart(ctx, attempt, "", err)
		}
	}
	process.GPUNodes = d.gpuNodes(attempt.GPUs)
	t, err := d.launch(entry{Attempt: attempt, Solver: spec.Solve != nil, Boot: proc.BootID()}, process)
	if err != nil {
		return d.failStart(ctx, attempt, health.Temporary, err)
	}
	return d.awaitStart(ctx, t)
}

// Reject notes that a task's configuration is invalid, and returns the reason.
func (d *Driver) Reject(spec TaskSpec, reason error) error {
	d.monitor.Tell(health.TaskRejected{Attempt: d.attempt(spec), Reason: text.OneLine(reason.Error(), maxReason)})
	return reason
}

// admit waits until the rules let the task start, or refuse it.
func (d *Driver) admit(ctx context.Context, attempt health.Attempt) error {
	d.monitor.Tell(health.TaskStarting{Attempt: attempt})
	record, err := d.awaitRecord(ctx, attempt.ID, func(t *health.Task) bool { return t.Phase != health.Waiting })
	if err == nil && record.Phase == health.Refused {
		d.announce(attempt, record.Notices)
		return errors.New(record.Failure)
	}
	return err
}

// failStart ends an admitted task that has no supervisor.
func (d *Driver) failStart(ctx context.Context, attempt health.Attempt, cause health.Cause, reason error) error {
	defer d.forget(attempt.ID)
	exit := health.Exit{Code: 1, Unstarted: true, Cause: cause, Detail: text.OneLine(reason.Error(), maxReason)}
	d.monitor.Tell(health.TaskExited{Task: attempt.ID, Exit: exit})
	record, err := d.awaitRecord(ctx, attempt.ID, func(t *health.Task) bool { return t.Phase == health.Released })
	if err != nil {
		return reason
	}
	d.announce(attempt, record.Notices)
	return errors.New(cmp.Or(record.Failure, exit.Detail))
}

func (d *Driver) gpuNodes(gpus []string) []string {
	inventory := d.monitor.View().Inventory
	var nodes []string
	for _, id := range gpus {
		// An unknown node cannot be watched, and the supervisor assumes the worst.
		device, _ := inventory.Device(id)
		nodes = append(nodes, device.Node)
	}
	return nodes
}

func (d *Driver) launch(e entry, process supervisor.Spec) (*task, error) {
	if err := d.writeEntry(e); err != nil {
		return nil, err
	}
	if err := supervisor.Launch(d.dirOf(e.Attempt.ID), process); err != nil {
		return nil, err
	}
	return d.attach(e), nil
}

func (d *Driver) awaitStart(ctx context.Context, t *task) error {
	status, err := t.supervisor.Until(ctx, func(s supervisor.Status) bool { return s.PID != 0 || s.Over() })
	if err != nil || status.StartError == "" {
		return err
	}
	result, _ := d.Wait(ctx, t.Attempt.ID)
	d.forget(t.Attempt.ID)
	return errors.New(cmp.Or(result.Failure, status.StartError))
}

// forget removes every trace of a task whose processes are gone.
func (d *Driver) forget(id string) {
	d.mu.Lock()
	t := d.tasks[id]
	delete(d.tasks, id)
	d.mu.Unlock()
	if t != nil {
		t.supervisor.Dismiss()
		t.detach()
	}
	if err := os.RemoveAll(d.dirOf(id)); err != nil {
		d.log.Warn("cannot remove a task's records", "error", err)
	}
	d.monitor.Tell(health.TaskForgotten{Task: id})
}
