//go:build e2e

package fleet

import (
	"context"
	"errors"
	"testing"
)

func TestAFleetKeepsItsCapAndLeavesIdleNodesAlone(t *testing.T) {
	// Enough that nodes share a census, and that each sees only some of the slots.
	const size, failing = 120, 72
	c := start(t, size)
	all := c.loadsDuring(func() {
		c.check(c.onEach(c.nodes[:size/10], func(ctx context.Context, n *node) error {
			return errors.Join(n.runFaultingJob(ctx), n.runJobs(ctx, 1, 0))
		}))
		c.tripAtOnce(c.nodes[:failing])
	})

	if busy := sum(all[:failing]); busy.kvWrites < failing || busy.rollCalls < 1 || busy.rollCalls > failing/10 {
		t.Errorf("%d failing nodes made %d KV writes and listed the fleet %d times; want a write each, and a few lists",
			failing, busy.kvWrites, busy.rollCalls)
	}
	// Midnight costs each node one write, and a watch ends by itself after minutes.
	for i, idle := range all[failing:] {
		if idle.kvWrites > 1 || idle.wakeUps > watchesPerNode {
			t.Fatalf("idle %s made %d KV writes, and woke %d times", c.nodes[failing+i].identity.Name, idle.kvWrites, idle.wakeUps)
		}
	}
}

// watchesPerNode are on the fleet's limits, the node's, and its orders.
const watchesPerNode = 3
