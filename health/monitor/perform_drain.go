package monitor

import (
	"context"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

func (m *Monitor) lookUpPolicies(ctx context.Context, attempt health.Attempt) (health.Event, error) {
	policies, err := m.nomad.Policies(ctx, attempt)
	if err != nil && !m.lacksReadJob(err) {
		return nil, err
	}
	return health.PoliciesLookedUp{Task: attempt.ID, Policies: policies}, nil
}

func (m *Monitor) replaceService(ctx context.Context, attempt health.Attempt) (health.Event, error) {
	err := m.nomad.ReplaceService(ctx, attempt)
	forbidden := m.lacksLifecycle(err)
	if err != nil && !forbidden {
		return nil, err
	}
	return health.ServiceReplaced{Task: attempt.ID, Forbidden: forbidden}, nil
}

func (m *Monitor) rescueDrained(ctx context.Context, a health.RescueDrained) (health.Event, error) {
	answer, err := m.nomad.RescueDrained(ctx, m.View().Identity.ID, a.Since)
	if err != nil && !m.lacksReadJob(err) {
		return nil, err
	}
	return answer, nil
}

// watchScheduling follows Nomad's own drains of the node.
func (m *Monitor) watchScheduling(ctx context.Context) {
	m.watchAsNode(ctx, "watching for Nomad's drains", func(ctx context.Context, id string, after uint64) (uint64, error) {
		node, index, err := m.nomad.WatchNode(ctx, id, after)
		if m.forbidden(err, "node:read", consequenceOfNoNodeRead) {
			wait.For(ctx, time.Minute)
			return 0, nil
		}
		if err == nil {
			m.Tell(health.NomadNodeSeen{Node: node})
		}
		return index, err
	})
}
