package driver

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/nomad-cuda/nomad-cuda/driver/ledger"
	"github.com/nomad-cuda/nomad-cuda/driver/supervisor"
	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/proc"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

const (
	auditPeriod = 5 * time.Second
	// claimPatience is how long Nomad has to ask for a task after a restart. It
	// asks at once, with or without its servers.
	claimPatience = 5 * time.Minute
	// abandonedGrace is Nomad's default kill_timeout.
	abandonedGrace = 5 * time.Second
)

// survivors returns the entries of the tasks that are to be taken up. It releases
// the others first, so that none still runs when Nomad starts it anew.
func (d *Driver) survivors(ctx context.Context) ([]ledger.Entry, error) {
	keys, err := d.ledger.Keys()
	if err != nil {
		return nil, fmt.Errorf("listing the node's tasks: %w", err)
	}
	var entries []ledger.Entry
	for _, key := range keys {
		e, err := d.ledger.Read(key)
		dir := d.ledger.Dir(key)
		if _, unreadable := supervisor.Stored(dir); errors.Is(unreadable, record.ErrNewer) {
			err = unreadable
		}
		switch {
		case err == nil && (e.Boot == proc.BootID() && supervisor.Ran(ctx, dir) || endedByItself(dir)):
			entries = append(entries, e)
			continue
		case errors.Is(err, record.ErrCorrupt):
			d.log.Error("ending a task whose record cannot be read", "error", err)
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("taking up a task: %w", err)
		}
		// The first audit reports what is left.
		_ = d.release(key)
	}
	return entries, nil
}

// endedByItself tells a result from a task that a reboot cut short, which is no
// fault of a GPU or of a job.
func endedByItself(dir string) bool {
	status, err := supervisor.Stored(dir)
	return err == nil && status.Exit != nil && !status.Exit.Interrupted && status.Exit.Signal == 0
}

// audit frees, again and again, what belongs to no live task.
func (d *Driver) audit(ctx context.Context) {
	var troubles map[ledger.Key]string
	for more := true; more; more = wait.For(ctx, auditPeriod) {
		d.stopAbandoned()
		troubles = d.releaseLeftovers(troubles)
		for _, gpu := range d.monitor.View().Health.GPUs {
			if gpu.StuckTask == "" {
				continue
			}
			if _, err := os.Lstat(d.ledger.Dir(ledger.KeyOf(gpu.StuckTask))); errors.Is(err, fs.ErrNotExist) {
				d.monitor.Tell(health.StuckTaskGone{Task: gpu.StuckTask})
			}
		}
	}
}

// releaseLeftovers returns why each one that remains does, and logs what is new.
func (d *Driver) releaseLeftovers(known map[ledger.Key]string) map[ledger.Key]string {
	troubles := map[ledger.Key]string{}
	keys, err := d.ledger.Keys()
	if err != nil {
		troubles[""] = err.Error()
	}
	for _, key := range keys {
		unlock, _ := d.tryLock(key)
		if unlock == nil {
			continue
		}
		if d.taskAt(key) == nil {
			if err := d.release(key); err != nil {
				troubles[key] = err.Error()
			}
		}
		unlock()
	}
	for key, trouble := range troubles {
		if trouble != known[key] {
			d.log.Warn("cannot release all that a finished task holds", "dir", d.ledger.Dir(key), "error", trouble)
		}
	}
	return troubles
}

// stopAbandoned ends, in order, the tasks of which Nomad has lost track, and frees
// what an ended one no longer needs.
func (d *Driver) stopAbandoned() {
	d.mu.Lock()
	tasks := slices.Collect(maps.Values(d.tasks))
	d.mu.Unlock()
	for _, t := range tasks {
		if t.over() && !t.claimed.Load() {
			// Nomad may have had its result from the last driver, and will then never
			// ask. Only the result has to wait.
			_ = t.Cgroup.Remove()
		}
		if !t.abandoned() || t.ending.Swap(true) {
			continue
		}
		d.log.Info("releasing a task that Nomad has not asked for", "alloc_id", t.Attempt.Alloc, "task", t.Attempt.Name)
		d.group.Go(func() {
			if d.stopTask(d.background, t, syscall.SIGTERM, abandonedGrace) == nil {
				d.forget(t.Attempt.ID)
			}
		})
	}
}

func (t *task) abandoned() bool {
	if replaced := t.replaced.Load(); replaced || t.claimed.Load() {
		return replaced
	}
	_, err := os.Lstat(t.Attempt.AllocDir)
	return errors.Is(err, fs.ErrNotExist) || time.Since(t.attached) > claimPatience
}

// noteReplaced acts on Nomad's having asked for another start of the same task.
func (d *Driver) noteReplaced(by health.Attempt) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, t := range d.tasks {
		if t.Attempt.Alloc == by.Alloc && t.Attempt.Name == by.Name {
			t.replaced.Store(true)
		}
	}
}
