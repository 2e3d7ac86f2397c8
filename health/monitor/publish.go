package monitor

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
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
	// routinePause keeps a node with short tasks from writing for each of them.
	routinePause = 3 * time.Second
)

// copier keeps something in Consul current.
type copier[T any] struct {
	work   string
	period time.Duration
	derive func(View) T
	// urgent, if set, leaves out the parts whose changes can wait a little.
	urgent func(T) T
	send   func(T) error
}

// run sends what derive makes of the view: when that changes, once a period, and
// until it has worked.
func (c copier[T]) run(ctx context.Context, m *Monitor) {
	await := func(limit time.Duration, changed func(T) bool) bool {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		_, err := m.Until(ctx, func(v View) bool { return changed(c.derive(v)) })
		return err == nil
	}
	for delay := publishPause; wait.For(ctx, delay); {
		sent := c.derive(m.View())
		if err := c.send(sent); ctx.Err() != nil || m.trouble.note(c.work, err) {
			delay = min(2*delay, lastRetry)
			continue
		}
		delay = publishPause
		if await(c.period, func(now T) bool { return !reflect.DeepEqual(now, sent) }) && c.urgent != nil {
			await(routinePause, func(now T) bool { return !reflect.DeepEqual(c.urgent(now), c.urgent(sent)) })
		}
	}
}

// advertise keeps the node's service and checks in Consul.
func (m *Monitor) advertise(ctx context.Context) {
	type advert struct {
		nodeID string
		checks []fleet.Check
	}
	service := m.consul.NewService()
	copier[advert]{
		work: "updating Consul's checks", period: fleet.Heartbeat,
		derive: func(v View) advert { return advert{v.Identity.ID, checks(v)} },
		send:   func(a advert) error { return service.Update(ctx, a.nodeID, a.checks) },
	}.run(ctx, m)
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
	// published is the history that Consul is known to have.
	var published *fleet.History
	copier[records]{
		work: "copying the node's state to Consul", period: recordPeriod,
		derive: func(v View) records { return records{v.Record(time.Now()), failedJobs(v.Health.Losses), v.History()} },
		urgent: func(r records) records {
			// An operator may be waiting for a drain's last task.
			if r.node.Status != fleet.NodeDrained && !slices.ContainsFunc(r.node.GPUs, func(g fleet.GPURecord) bool { return g.Status == health.Drained }) {
				r.node.Tasks = nil
			}
			return r
		},
		send: func(r records) error {
			if r.node.ID == "" {
				return nil
			}
			missing, err := m.consul.PublishNode(ctx, r.node, r.failed)
			if missing {
				m.Tell(health.ConsulForgot{})
			}
			if missing || err != nil {
				published = nil
			}
			if err != nil || reflect.DeepEqual(published, &r.history) {
				return err
			}
			// Whoever finds a receipt there can rely on the record to show its effect.
			if err = m.consul.PublishHistory(ctx, r.node.ID, r.history); err == nil {
				published = &r.history
			}
			return err
		},
	}.run(ctx, m)
}
