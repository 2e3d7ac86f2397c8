package monitor

import (
	"context"
	"reflect"
	"time"

	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

const (
	// publishPause gathers changes that come in a burst.
	publishPause = 200 * time.Millisecond
	// routinePause keeps a node with short tasks from writing for each of them.
	routinePause = 3 * time.Second
)

// copier keeps something in Consul current.
type copier[T any] struct {
	work   string
	period time.Duration
	derive func(Node) T
	// urgent, if set, leaves out the parts whose changes can wait a little.
	urgent func(T) T
	send   func(T) error
}

// run sends what derive makes of the node: when that changes, once a period, and
// until it has worked.
func (c copier[T]) run(ctx context.Context, m *Monitor) {
	await := func(limit time.Duration, changed func(T) bool) bool {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		_, err := m.node.Until(ctx, func(n Node) bool { return changed(c.derive(n)) })
		return err == nil
	}
	for delay := publishPause; wait.For(ctx, delay); {
		node, _ := m.node.Get()
		sent := c.derive(node)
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
