package monitor

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/health/fleet"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

const (
	// recordPeriod is how soon a node notices that Consul has lost its records.
	recordPeriod = 30 * time.Second
	// publishPause gathers changes that come in a burst.
	publishPause = 200 * time.Millisecond
)

// keepCurrent sends what derive makes of the view: when that changes, once a
// period, and until it has worked.
func keepCurrent[T any](ctx context.Context, m *Monitor, work string, period time.Duration, derive func(View) T, send func(T) error) {
	for delay := publishPause; wait.For(ctx, delay); {
		sent := derive(m.View())
		if err := send(sent); ctx.Err() != nil || m.trouble.note(work, err) {
			delay = min(2*delay, lastRetry)
			continue
		}
		delay = publishPause
		idle, cancel := context.WithTimeout(ctx, period)
		_, _ = m.Until(idle, func(v View) bool { return !reflect.DeepEqual(derive(v), sent) })
		cancel()
	}
}

// advertise keeps the node's service and checks in Consul.
func (m *Monitor) advertise(ctx context.Context) {
	type advert struct {
		nodeID string
		checks []fleet.Check
	}
	service := m.consul.NewService()
	keepCurrent(ctx, m, "updating Consul's checks", fleet.Heartbeat,
		func(v View) advert { return advert{v.Identity.ID, m.checks(v)} },
		func(a advert) error { return service.Update(ctx, a.nodeID, a.checks) })
}

func (m *Monitor) checks(view View) []fleet.Check {
	checks := []fleet.Check{m.nodeCheck(view.Health)}
	for _, gpu := range view.GPUs() {
		check := fleet.Check{GPU: gpu.ID, Level: fleet.Passing, Output: cmp.Or(gpu.Health.Describe(), "healthy")}
		switch {
		case !gpu.Health.InService():
			check.Level = fleet.Critical
		case gpu.Health.Status == health.Probation || len(gpu.Health.Warnings) > 0:
			check.Level = fleet.Warning
		}
		checks = append(checks, check)
	}
	return checks
}

func (m *Monitor) nodeCheck(state health.State) fleet.Check {
	node := state.Node
	var notes []string
	for _, note := range []string{node.Describe(), state.Overrides.Fleet.Malformed, state.Overrides.Node.Malformed} {
		if note != "" {
			notes = append(notes, note)
		}
	}
	if node.Count.Capped {
		notes = append(notes, "over its limit, but kept open: a third of the fleet is already closed")
	}
	switch limit := m.config.Policy.Limits.With(state.Overrides).Failures; {
	case node.Status == health.NodeTripped:
		return fleet.Check{Level: fleet.Critical, Output: strings.Join(notes, "; ")}
	case len(notes) > 0:
		return fleet.Check{Level: fleet.Warning, Output: strings.Join(notes, "; ")}
	case limit == 0:
		return fleet.Check{Level: fleet.Passing, Output: "open, with no limit on failed jobs"}
	default:
		return fleet.Check{Level: fleet.Passing, Output: fmt.Sprintf("open, with a limit of %d failed jobs", limit)}
	}
}

// publish keeps the copy of the node's state in Consul.
func (m *Monitor) publish(ctx context.Context) {
	type records struct {
		node   fleet.NodeRecord
		failed []fleet.FailedJob
	}
	keepCurrent(ctx, m, "copying the node's state to Consul", recordPeriod,
		func(v View) records { return records{m.nodeRecord(v), failedJobs(v.Health.Losses)} },
		func(r records) error {
			if r.node.ID == "" {
				return nil
			}
			missing, err := m.consul.PublishNode(ctx, r.node, r.failed)
			if missing {
				m.Tell(health.ConsulForgot{})
			}
			return err
		})
}

func (m *Monitor) nodeRecord(view View) fleet.NodeRecord {
	node, limits := view.Health.Node, m.config.Policy.Limits.With(view.Health.Overrides)
	record := fleet.NodeRecord{
		ID: view.Identity.ID, Name: view.Identity.Name, Updated: time.Now().UTC().Truncate(24 * time.Hour),
		Status: cmp.Or(string(node.Status), "open"), Description: node.Describe(),
		Limit: fleet.LimitRecord{
			Failures: limits.Failures, Window: limits.Window.String(), Cooldown: limits.Cooldown.String(), Count: node.Count.Jobs(),
		},
	}
	for _, failure := range node.Count.Failures {
		record.Limit.Allocs = append(record.Limit.Allocs, failure.Alloc)
	}
	for _, gpu := range view.GPUs() {
		record.GPUs = append(record.GPUs, fleet.GPURecord{ID: gpu.ID, Status: gpu.Health.Status, Since: gpu.Health.Since, Description: gpu.Health.Describe()})
	}
	return record
}

func failedJobs(losses []health.Loss) []fleet.FailedJob {
	var failed []fleet.FailedJob
	for _, l := range losses {
		failed = append(failed, fleet.FailedJob{
			Namespace: l.Namespace, Job: l.Job, Alloc: l.Alloc, Task: l.Name, Node: l.Node, GPUs: l.GPUs,
			At: l.At, Outcome: l.Outcome, Cause: l.Cause,
		})
	}
	return failed
}
