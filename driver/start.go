package driver

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nomad-cuda/nomad-cuda/driver/supervisor"
	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/proc"
)

// admissionPatience outlasts a reset, a probe, and a predecessor's kill timeout.
const admissionPatience = 5 * time.Minute

// TemporaryError is a failed start that Nomad's restart policy should retry. Any
// other error from [Driver.Start] fails the allocation.
type TemporaryError struct{ error }

// Start returns once the task is running. Asked again for the same id, as after
// a crash of the plugin, it starts no second copy.
func (d *Driver) Start(ctx context.Context, spec TaskSpec) error {
	if t, err := d.task(spec.ID); err == nil {
		return d.awaitStart(ctx, t)
	}
	attempt := spec.attempt()
	process, err := d.process(spec, attempt.GPUs)
	if err != nil {
		return err
	}

	d.monitor.SetNodeID(spec.NodeID)
	if err = d.admit(ctx, attempt); err == nil {
		process.GPUNodes = d.gpuNodes(attempt.GPUs)
		err = d.launch(entry{Attempt: attempt, Solver: spec.Solve != nil, Boot: proc.BootID()}, process)
	}
	if err != nil {
		d.forget(spec.ID)
		return err
	}
	t, err := d.task(spec.ID)
	if err != nil {
		return err
	}
	return d.awaitStart(ctx, t)
}

// admit waits until the rules let the task start, or refuse it.
func (d *Driver) admit(ctx context.Context, attempt health.Attempt) error {
	ctx, cancel := context.WithTimeout(ctx, admissionPatience)
	defer cancel()
	d.monitor.Tell(health.TaskStarting{Attempt: attempt})
	record, err := d.awaitRecord(ctx, attempt.ID, func(t *health.Task) bool { return t.Phase != health.Waiting })
	switch {
	case err != nil:
		return TemporaryError{fmt.Errorf("the task's GPU did not become free: %w", err)}
	case record.Phase == health.Refused:
		d.announce(attempt, record.Notices)
		return errors.New(record.Failure)
	default:
		return nil
	}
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

func (d *Driver) launch(e entry, process supervisor.Spec) error {
	err := d.writeEntry(e)
	if err == nil {
		err = supervisor.Launch(d.dirOf(e.Attempt.ID), process)
	}
	if err != nil {
		return TemporaryError{err}
	}
	d.attach(e)
	return nil
}

func (d *Driver) awaitStart(ctx context.Context, t *task) error {
	status, err := t.supervisor.Until(ctx, func(s supervisor.Status) bool { return s.PID != 0 || s.Over() })
	if err == nil && status.StartError != "" {
		d.forget(t.Attempt.ID)
		return errors.New(status.StartError)
	}
	return err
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
