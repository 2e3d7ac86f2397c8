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
		func(v View) advert { return advert{v.Identity.ID, checks(v)} },
		func(a advert) error { return service.Update(ctx, a.nodeID, a.checks) })
}

func checks(view View) []fleet.Check {
	checks := []fleet.Check{nodeCheck(view)}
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

func nodeCheck(view View) fleet.Check {
	state, node, notes := view.Health, view.Health.Node, view.warnings()
	if description := node.Describe(); description != "" {
		notes = append([]string{description}, notes...)
	}
	switch limit := view.Policy.Limits.With(state.Overrides).Failures; {
	case node.Closed():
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
		node    fleet.NodeRecord
		failed  []fleet.FailedJob
		history fleet.History
	}
	keepCurrent(ctx, m, "copying the node's state to Consul", recordPeriod,
		func(v View) records { return records{v.Record(time.Now()), failedJobs(v.Health.Losses), v.History()} },
		func(r records) error {
			if r.node.ID == "" {
				return nil
			}
			missing, err := m.consul.PublishNode(ctx, r.node, r.failed)
			if missing {
				m.Tell(health.ConsulForgot{})
			}
			if err != nil {
				return err
			}
			// Whoever finds a receipt there can rely on the record to show its effect.
			return m.consul.PublishHistory(ctx, r.node.ID, r.history)
		})
}
