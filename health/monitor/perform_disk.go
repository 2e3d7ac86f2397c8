package monitor

import (
	"context"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/health/disk"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

// diskPeriod is short because on a full disk Nomad fails an allocation before the
// driver hears of it, and within milliseconds takes the next.
const diskPeriod = time.Second

func (m *Monitor) selfCheck(ctx context.Context, a health.SelfCheck) health.Event {
	paths, depth := m.diskPaths(), disk.Write
	switch {
	case a.Returning:
		depth = disk.Spare
	case a.AfterFailure:
		paths.Alloc, depth = a.AllocDir, disk.Sync
	}
	result := m.disks.Check(ctx, paths, depth)
	result.Task = a.Task
	return result
}

func (m *Monitor) diskPaths() disk.Paths {
	return disk.Paths{AllocRoot: m.View().Identity.AllocRoot, State: m.config.StateDir}
}

// watchDisks reports only problems: the rules themselves ask for the check that
// ends one.
func (m *Monitor) watchDisks(ctx context.Context) {
	for wait.For(ctx, diskPeriod) {
		if m.View().Health.Node.Problem != "" {
			continue
		}
		if result := m.disks.Check(ctx, m.diskPaths(), disk.Room); result.Problem != "" && ctx.Err() == nil {
			m.Tell(result)
		}
	}
}
