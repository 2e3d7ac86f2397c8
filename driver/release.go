package driver

import (
	"context"
	"time"

	"github.com/nomad-cuda/nomad-cuda/driver/ledger"
	"github.com/nomad-cuda/nomad-cuda/driver/supervisor"
	"github.com/nomad-cuda/nomad-cuda/health"
)

// evictPatience bounds one try at ending a task's processes. The audit tries again.
const evictPatience = 2 * time.Second

// lock gives the caller an entry of the ledger to itself, until it unlocks.
func (d *Driver) lock(ctx context.Context, key ledger.Key) (unlock func(), err error) {
	for {
		unlock, busy := d.tryLock(key)
		if unlock != nil {
			return unlock, nil
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// tryLock returns either the means to unlock, or a channel that closes when the
// present holder does.
func (d *Driver) tryLock(key ledger.Key) (unlock func(), busy <-chan struct{}) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if held, ok := d.locks[key]; ok {
		return nil, held
	}
	held := make(chan struct{})
	d.locks[key] = held
	return func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.locks, key)
		close(held)
	}, nil
}

// forget releases all that a task holds. What it cannot, the audit will.
func (d *Driver) forget(id string) {
	if unlock, err := d.lock(d.background, ledger.KeyOf(id)); err == nil {
		defer unlock()
		d.forgetLocked(id)
	}
}

func (d *Driver) forgetLocked(id string) {
	key := ledger.KeyOf(id)
	d.mu.Lock()
	t := d.tasks[key]
	delete(d.tasks, key)
	d.mu.Unlock()
	if t != nil {
		t.detach()
	}
	if err := d.release(key); err != nil {
		d.log.Warn("cannot release all that a task holds, and will try again", "task", id, "error", err)
	}
	// Its claim on its GPUs is with the rules, which keep a stuck task's GPUs out.
	d.monitor.Tell(health.TaskForgotten{Task: id})
}

func (d *Driver) release(key ledger.Key) error {
	ctx, cancel := context.WithTimeout(d.background, evictPatience)
	defer cancel()
	return d.ledger.Release(key,
		ledger.Holding{Name: "processes", Release: func(dir string, e ledger.Entry) error { return supervisor.Evict(ctx, dir, e.Cgroup) }},
		ledger.Holding{Name: "cgroup", Release: func(_ string, e ledger.Entry) error { return e.Cgroup.Remove() }},
	)
}
