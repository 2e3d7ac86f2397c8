// Package monitor is a node's one loop. It feeds evidence to the rules of
// package health, stores their state, and carries out their actions.
//
// The loop itself only computes and writes one file. All that can be slow (NVML,
// probes, Nomad, Consul) runs beside it and answers with an event.
package monitor

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/health/disk"
	"github.com/nomad-cuda/nomad-cuda/health/fleet"
	"github.com/nomad-cuda/nomad-cuda/health/gpu"
	"github.com/nomad-cuda/nomad-cuda/internal/endpoint"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
	"github.com/nomad-cuda/nomad-cuda/jobs"
)

// DefaultStateDir is where a node keeps its state unless told otherwise.
const DefaultStateDir = "/var/lib/nomad-cuda"

// Config is all that the monitor needs to know.
type Config struct {
	StateDir string
	Policy   health.Policy
	GPU      gpu.Config
	Disk     disk.Config
	Nomad    endpoint.Config
	Consul   fleet.Config
}

// DefaultConfig is that of an unconfigured node.
func DefaultConfig() Config {
	return Config{
		StateDir: DefaultStateDir,
		Policy:   health.DefaultPolicy(),
		GPU:      gpu.DefaultConfig(),
		Disk:     disk.DefaultConfig(),
		Consul:   fleet.Config{Prefix: fleet.DefaultPrefix},
	}
}

// Monitor is the only writer of a node's state.
type Monitor struct {
	config  Config
	log     hclog.Logger
	store   *store
	nomad   *jobs.Client
	consul  *fleet.Client
	watcher *gpu.Watcher
	disks   *disk.Checker
	trouble troubleLog

	// volatile is set while the state is only in memory.
	volatile atomic.Bool
	// identified is set once a task or the agent has said which node this is.
	identified atomic.Bool

	updates chan update
	stopped chan struct{}
	view    wait.Value[View]
}

// update changes what the loop holds. It returns an event for the rules, or nil.
type update struct {
	apply func(*View) health.Event
	done  chan struct{}
}

// Open takes the state directory for itself and loads what is stored there.
func Open(ctx context.Context, config Config, log hclog.Logger) (*Monitor, error) {
	m := &Monitor{
		config: config, log: log, trouble: troubleLog{log: log}, disks: disk.NewChecker(config.Disk),
		updates: make(chan update), stopped: make(chan struct{}),
	}
	var errNomad, errConsul error
	m.nomad, errNomad = jobs.NewClient(config.Nomad)
	m.consul, errConsul = fleet.NewClient(config.Consul)
	if err := errors.Join(errNomad, errConsul); err != nil {
		return nil, err
	}
	var err error
	if m.store, err = openStore(ctx, config.StateDir); err != nil {
		return nil, err
	}
	node, err := m.store.load(log)
	if err != nil {
		m.store.close()
		return nil, err
	}
	node.Health.Surveyed = false
	m.view.Set(View{Node: node})
	m.watcher = gpu.NewWatcher(config.GPU, node.Inventory.Devices, sink{m}, log)
	return m, nil
}

// Close frees the state directory of a monitor that is not going to run.
func (m *Monitor) Close() { m.store.close() }

// Run is the loop. It is given the tasks that are found on the node, and returns
// when ctx ends, with the state directory free again.
func (m *Monitor) Run(ctx context.Context, supervised []health.Attempt) {
	defer m.store.close()
	var group sync.WaitGroup
	defer group.Wait()
	defer close(m.stopped)

	view, _ := m.view.Get()
	nextRecord := view.KernelLog.NextRecord
	group.Go(func() { m.watcher.Run(ctx, nextRecord) })
	for _, duty := range m.duties() {
		group.Go(func() { duty(ctx) })
	}
	work := &runner{monitor: m, group: &group, running: map[health.ActionKey]*run{}, retries: map[health.ActionKey]retry{}}

	alarm := time.NewTimer(time.Hour)
	defer alarm.Stop()
	next := update{apply: func(*View) health.Event { return health.Started{Supervised: supervised} }}
	for {
		event := next.apply(&view)
		if event == nil {
			event = health.Tick{}
		}
		before, now := view.Health, time.Now()
		var plan health.Plan
		view.Health, plan = m.config.Policy.Step(before, event, now)

		// With a full disk the node still protects itself, from memory.
		durable, err := m.store.save(view.Node)
		m.volatile.Store(!durable)
		if m.trouble.note("storing the node's state", err) {
			if retry := now.Add(saveRetry); plan.WakeAt.IsZero() || plan.WakeAt.After(retry) {
				plan.WakeAt = retry
			}
		}
		m.view.Set(view)
		work.follow(ctx, plan.Actions)
		logChanges(m.log, before, view.Health)
		if next.done != nil {
			close(next.done)
		}

		alarm.Stop()
		if !plan.WakeAt.IsZero() {
			alarm.Reset(time.Until(plan.WakeAt))
		}
		select {
		case next = <-m.updates:
		case <-alarm.C:
			next = update{apply: func(*View) health.Event { return nil }}
		case <-ctx.Done():
			return
		}
	}
}

// update returns once the change has been stored, or the monitor has stopped.
func (m *Monitor) update(apply func(*View) health.Event) {
	u := update{apply, make(chan struct{})}
	select {
	case m.updates <- u:
		<-u.done
	case <-m.stopped:
	}
}

// Tell gives the rules an event, and returns once its effect has been stored.
func (m *Monitor) Tell(event health.Event) {
	m.update(func(*View) health.Event { return event })
}

// Identify tells the monitor which node of the cluster it is on.
func (m *Monitor) Identify(identity Identity) {
	if identity.ID == "" {
		return
	}
	if identity != m.View().Identity {
		m.update(func(v *View) health.Event { v.Identity = identity; return nil })
	}
	m.identified.Store(true)
}

// View returns the latest view.
func (m *Monitor) View() View {
	view, _ := m.view.Get()
	return view
}

// Until waits for a view that satisfies done.
func (m *Monitor) Until(ctx context.Context, done func(View) bool) (View, error) {
	return m.view.Until(ctx, done)
}

// sink takes the watcher's findings into the loop.
type sink struct{ m *Monitor }

func (s sink) Evidence(event health.Event) { s.m.Tell(event) }

func (s sink) Surveyed(inv gpu.Inventory, event health.Surveyed) {
	if s.m.trouble.changed("survey", inv.Trouble) && inv.Trouble != "" {
		s.m.log.Warn("not all is well with the node's GPUs", "reason", inv.Trouble)
	}
	s.m.update(func(v *View) health.Event { v.Inventory = inv; return event })
}

func (s sink) Measured(id string, stats gpu.Stats) {
	s.m.update(func(v *View) health.Event {
		all := map[string]gpu.Stats{}
		maps.Copy(all, v.Stats)
		all[id] = stats
		v.Stats = all
		return nil
	})
}

func (s sink) KernelLogRead(next uint64) {
	s.m.update(func(v *View) health.Event { v.KernelLog.NextRecord = next; return nil })
}
