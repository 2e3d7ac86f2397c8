//go:build e2e

package fleet

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/health/fleet"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
)

var slotFormat = record.Format[string]{Version: 1}

// massTrip is what came of many nodes reaching their limit at once.
type massTrip struct {
	// closed counts every node that was closed at any moment.
	closed int
	// slowest is the longest that a node held its last failed task.
	slowest time.Duration
}

// tripAtOnce has a third job fail on all the given nodes at one moment. It fails
// the test if the cap is ever exceeded, or is far from used.
func (c *cluster) tripAtOnce(nodes []*node) (trip massTrip) {
	c.t.Helper()
	limit := len(c.nodes) / 3
	var tasks sync.Map
	c.check(c.onEach(nodes, func(ctx context.Context, n *node) error {
		if err := n.runJobs(ctx, 0, 1, 1); err != nil {
			return err
		}
		task, err := n.start(ctx, 0)
		tasks.Store(n, task)
		return err
	}))
	c.awaitQuiet()

	began, ended := time.Now(), make(chan error, 1)
	go func() {
		err := c.onEach(nodes, func(ctx context.Context, n *node) error {
			task, _ := tasks.Load(n)
			return n.end(ctx, task.(string), 1)
		})
		trip.slowest = time.Since(began)
		ended <- err
	}()
	var mostSlots, mostShown int
	c.await("the nodes and Consul to agree on which are closed", func() bool {
		holders, shown := c.slotHolders(), c.checks(api.HealthCritical, `CheckID == "nomad-cuda:node"`)
		mostSlots, mostShown = max(mostSlots, len(holders)), max(mostShown, len(shown))
		return len(ended) > 0 && len(shown) == len(holders) && !slices.ContainsFunc(nodes, func(n *node) bool {
			standing := n.standing()
			closed := standing.Status == health.NodeTripped
			return closed != slices.Contains(holders, n.identity.ID) || closed == standing.Count.Capped
		})
	})
	c.check(<-ended)

	// A trip leaves its time behind even if it is undone, so none can be missed.
	for _, n := range nodes {
		if n.standing().Count.Tripped.After(began) {
			trip.closed++
		}
	}
	if max(trip.closed, mostSlots, mostShown) > limit {
		c.t.Errorf("with a cap of %d, %d nodes closed; Consul showed up to %d closed, and %d slots", limit, trip.closed, mostShown, mostSlots)
	}
	// A node looks at a sample of the slots, so the last few may go unfound.
	if room := min(limit, len(nodes)); trip.closed < room*9/10 {
		c.t.Errorf("%d nodes closed, with room for %d", trip.closed, room)
	}
	return trip
}

// reopen ends every trip, as an operator would, and waits for the slots to be free.
func (c *cluster) reopen() {
	c.t.Helper()
	c.setLimit(0)
	c.await("every slot to be given up", func() bool { return len(c.keys("slots/"))+len(c.keys("holders/")) == 0 })
	c.setLimit(health.DefaultPolicy().Limits.Failures)
	c.awaitQuiet()
}

func (c *cluster) slotHolders() (ids []string) {
	c.t.Helper()
	pairs, _, err := c.Consul.KV().List(fleet.DefaultPrefix+"/slots/", nil)
	c.check(err)
	for _, pair := range pairs {
		id, err := slotFormat.Decode(pair.Value)
		c.check(err)
		ids = append(ids, id)
	}
	return ids
}
