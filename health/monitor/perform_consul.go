package monitor

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/health/fleet"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

func (m *Monitor) publishFault(ctx context.Context, fault health.JobFault) (health.Event, error) {
	if err := m.consul.PublishFault(ctx, fault); err != nil {
		return nil, err
	}
	return health.FaultPublished{Task: fault.Task, Finding: fault.Finding}, nil
}

func (m *Monitor) claimSlot(ctx context.Context) (health.Event, error) {
	switch granted, err := m.consul.ClaimSlot(ctx, m.View().Identity.ID); {
	case err != nil:
		return health.SlotClaimed{Answer: health.SlotUnanswered}, err
	case granted:
		return health.SlotClaimed{Answer: health.SlotGranted}, nil
	default:
		return health.SlotClaimed{Answer: health.SlotDenied}, nil
	}
}

func (m *Monitor) releaseSlot(ctx context.Context) (health.Event, error) {
	if err := m.consul.ReleaseSlot(ctx, m.View().Identity.ID); err != nil {
		return nil, err
	}
	return health.SlotReleased{}, nil
}

// keepSlot notices that the node's slot was freed while it seemed to be gone.
func (m *Monitor) keepSlot(ctx context.Context) {
	for more := true; more; more = wait.For(ctx, fleet.Heartbeat) {
		if view := m.View(); view.Health.Node.Slot.Granted {
			held, err := m.consul.HoldsSlot(ctx, view.Identity.ID)
			if ctx.Err() == nil && !m.trouble.note("checking the node's slot", err) && !held {
				m.Tell(health.SlotLost{})
			}
		}
	}
}

// watchOverrides keeps the limits in force equal to Consul's.
func (m *Monitor) watchOverrides(ctx context.Context) {
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { m.watchOverride(ctx, "") })

	for name := ""; ctx.Err() == nil; {
		named, cancel := context.WithCancel(ctx)
		if current := name; current != "" {
			group.Go(func() { m.watchOverride(named, current) })
		}
		view, _ := m.Until(ctx, func(v View) bool { return v.Identity.Name != name })
		name = view.Identity.Name
		cancel()
	}
}

func (m *Monitor) watchOverride(ctx context.Context, node string) {
	// The pause also keeps a Consul that answers at once from being hammered.
	for index, delay := uint64(0), time.Duration(0); wait.For(ctx, delay); {
		override, next, err := m.consul.ReadOverride(ctx, node, index)
		if ctx.Err() != nil {
			return
		}
		if m.trouble.note("reading limits from Consul", err) {
			index, delay = 0, min(max(2*delay, firstRetry), lastRetry)
			continue
		}
		if m.trouble.changed("override "+node, override.Malformed) && override.Malformed != "" {
			m.log.Error("keeping the last good limits", "error", override.Malformed)
		}
		m.Tell(health.OverrideRead{ForNode: node != "", Override: override})
		index, delay = next, firstRetry
	}
}

// sweep takes this node's turns at deleting expired records.
func (m *Monitor) sweep(ctx context.Context) {
	for wait.For(ctx, fleet.SweepPeriod/2+rand.N(fleet.SweepPeriod)) {
		m.trouble.note("deleting expired records", m.consul.Sweep(ctx, time.Now()))
	}
}
