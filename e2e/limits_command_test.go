//go:build e2e

package e2e

import (
	"testing"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
	"github.com/nomad-cuda/nomad-cuda/health/fleet"
)

func TestTheLimitsCommandEditsOverrides(t *testing.T) {
	c := start(t, lab.Config{Nodes: 2, GPUs: 1})
	type limit struct {
		Failures         int
		Window, Cooldown string
	}
	awaitInForce := func(first, second limit) {
		t.Helper()
		c.await("the nodes to take up their limits", func() bool {
			nodes := decodeJSON[struct{ Nodes []limit }](c, c.cli("limits", "-json")).Nodes
			return len(nodes) == 2 && nodes[0] == first && nodes[1] == second
		})
	}
	standard := limit{3, "10m0s", "1m0s"}
	awaitInForce(standard, standard)

	// Changes to different fields keep each other, even at the same moment.
	for _, run := range []invocation{c.invoke("limits", "-failures=5"), c.invoke("limits", "-window=1h"), c.invoke("limits", "-cooldown=2m")} {
		run.exits(0)
	}
	c.invoke("limits", "-failures=0", c.Nodes[1].ID[:8]).exits(0)
	awaitInForce(limit{5, "1h0m0s", "2m0s"}, limit{0, "1h0m0s", "2m0s"})
	table, _ := c.invoke("limits", "node2").exits(0)
	c.wantText("the table", table, "fleet", "node node2  no limit", "In force")
	c.invoke("limits", "-failures=1", "node9").refuses(`no node matches "node9"`)

	c.putKey("limits/nodes/node1", `{"failures": "\u001b[2J"}`)
	c.putKey("limits/nodes/gone", "")
	report, _ := c.invoke("limits", "-json").exits(2)
	overrides := decodeJSON[struct{ Overrides []fleet.StoredOverride }](c, report).Overrides
	if len(overrides) != 4 || overrides[1].Malformed == "" || overrides[2].Malformed == "" {
		t.Errorf("the overrides are %+v, want those of gone and node1 malformed", overrides)
	}
	c.invoke("limits", "-window=1m", "node1").refuses("malformed", "failures cannot be a string")
	c.invoke("limits", "-clear=all", "-failures=9", "node1").exits(0)
	c.invoke("limits", "-clear=all", "gone").exits(0)
	c.invoke("limits", "-clear=failures", "node2").exits(0)
	c.invoke("limits", "-clear=window,cooldown").exits(0)
	awaitInForce(limit{9, "10m0s", "1m0s"}, limit{5, "10m0s", "1m0s"})
	if left := c.keys("limits/nodes/"); len(left) != 1 {
		t.Errorf("%d overrides of nodes are left, want only node1's", len(left))
	}
}
