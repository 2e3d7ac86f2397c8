package monitor

import (
	"context"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/text"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

// maxName bounds the words of an order, other than its reason.
const maxName = 80

// watchOrders takes the orders that operators leave in Consul.
func (m *Monitor) watchOrders(ctx context.Context) {
	m.watchAsNode(ctx, "reading orders from Consul", func(ctx context.Context, id string, after uint64) (uint64, error) {
		orders, index, err := m.consul.AwaitOrders(ctx, id, after)
		if err != nil {
			return 0, err
		}
		// An order for a GPU has to find it listed.
		if _, err := m.Until(ctx, func(v View) bool { return v.Health.Surveyed }); err != nil {
			return 0, err
		}
		orders = orders[:min(len(orders), health.MaxOrders)]
		for i, order := range orders {
			orders[i] = printable(order)
		}
		m.Tell(health.OrdersRead{Orders: orders})
		return index, nil
	})
}

// printable makes an order's words safe for descriptions and logs.
func printable(o health.Order) health.Order {
	o.ID, o.GPU, o.By = text.OneLine(o.ID, maxName), text.OneLine(o.GPU, maxName), text.OneLine(o.By, maxName)
	o.Verb, o.Reason = health.Verb(text.OneLine(string(o.Verb), maxName)), text.OneLine(o.Reason, MaxReason)
	return o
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

// watchAsNode repeats a blocking query under the node's id, whenever it has one.
func (m *Monitor) watchAsNode(ctx context.Context, work string, query func(ctx context.Context, id string, after uint64) (uint64, error)) {
	for id := ""; ctx.Err() == nil; {
		view, _ := m.Until(ctx, func(v View) bool { return v.Identity.ID != id })
		id = view.Identity.ID
		same, cancel := context.WithCancel(ctx)
		go func(id string) {
			defer cancel()
			_, _ = m.Until(same, func(v View) bool { return v.Identity.ID != id })
		}(id)

		// The pause also keeps an agent that answers at once from being hammered.
		for index, delay := uint64(0), time.Duration(0); wait.For(same, delay); {
			next, err := query(same, id, index)
			if same.Err() == nil && m.trouble.note(work, err) {
				index, delay = 0, min(max(2*delay, firstRetry), lastRetry)
			} else {
				index, delay = next, firstRetry
			}
		}
	}
}
