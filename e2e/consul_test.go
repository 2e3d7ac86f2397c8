//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	consul "github.com/hashicorp/consul/api"
	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
	"github.com/nomad-cuda/nomad-cuda/e2e/simgpu"
	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/health/fleet"
	"github.com/nomad-cuda/nomad-cuda/internal/endpoint"
)

const keyPrefix = "nomad-cuda/"

func (c *cluster) putKey(key, value string) {
	c.t.Helper()
	_, err := c.Consul.KV().Put(&consul.KVPair{Key: keyPrefix + key, Value: []byte(value)}, nil)
	c.check(err)
}

func (c *cluster) keys(folder string) consul.KVPairs {
	c.t.Helper()
	pairs, _, err := c.Consul.KV().List(keyPrefix+folder, nil)
	c.check(err)
	return pairs
}

// records decodes the values in a folder, as an operator's script would.
func records[T any](c *cluster, folder string) []T {
	c.t.Helper()
	var values []T
	for _, pair := range c.keys(folder) {
		values = append(values, decodeJSON[struct{ Data T }](c, string(pair.Value)).Data)
	}
	return values
}

func (c *cluster) awaitFailedJobs(n int) (all []fleet.FailedJob) {
	c.t.Helper()
	c.await(fmt.Sprint(n, " jobs in the list of failed ones"), func() bool {
		all = nil
		for _, list := range records[[]fleet.FailedJob](c, "failed/") {
			all = append(all, list...)
		}
		return len(all) == n
	})
	return all
}

// awaitCheck waits for Consul's catalog to show a check so. The subject is a
// GPU's id or "node".
func (c *cluster) awaitCheck(node *lab.Node, subject, status, output string) {
	c.t.Helper()
	c.await(fmt.Sprintf("the check of %s on %s to be %s with %q", subject, node.Name, status, output), func() bool {
		checks, _, _ := c.Consul.Health().Node(node.Name, nil)
		for _, check := range checks {
			if check.CheckID == "nomad-cuda:"+subject {
				return check.Status == status && strings.Contains(check.Output, output)
			}
		}
		return false
	})
}

func TestConsulChecksFollowHealth(t *testing.T) {
	c := start(t, lab.Config{Nodes: 1, GPUs: 2, DriverHCL: quickRecovery + "\n" + longTrip + "\npoll_period = \"200ms\""})
	node, bad, hot := c.Nodes[0], c.gpu(0, 0), c.gpu(0, 1)
	c.awaitCheck(node, "node", "passing", "open")
	c.awaitCheck(node, bad.id, "passing", "healthy")

	c.check(node.Sim.SetThrottleReasons(hot.index, 0x40))
	c.awaitCheck(node, hot.id, "warning", "throttled by heat")
	bad.inject(simgpu.Lost)
	c.awaitCheck(node, bad.id, "critical", "off the bus")
	bad.inject(simgpu.Heal)
	c.awaitCheck(node, bad.id, "warning", "on probation")
	c.failOn(node, "bad", 3)
	c.awaitCheck(node, "node", "critical", "3 jobs failed")

	c.check(node.ConsulAgent.Stop(t.Context()))
	c.check(os.RemoveAll(node.ConsulAgent.DataDir + "/services"))
	c.check(os.RemoveAll(node.ConsulAgent.DataDir + "/checks"))
	c.check(node.ConsulAgent.Start(t.Context()))
	c.await("the checks to be registered again", func() bool {
		checks, _ := node.Consul.Agent().Checks()
		return len(checks) == 3
	})

	c.check(node.Agent.Kill(t.Context()))
	c.awaitCheck(node, hot.id, "critical", "TTL expired")
}

func TestOverridesTakeEffectLive(t *testing.T) {
	c := start(t, lab.Config{Nodes: 2, GPUs: 1, DriverHCL: longTrip})
	strict, lenient := c.Nodes[0], c.Nodes[1]
	limitIs := func(node *lab.Node, failures int) {
		c.await(fmt.Sprintf("a limit of %d on %s", failures, node.Name), func() bool {
			record := records[fleet.NodeRecord](c, "nodes/"+node.ID)
			return len(record) == 1 && record[0].Limit.Failures == failures
		})
	}
	c.putKey("limits/fleet", `{"failures": 1}`)
	c.putKey("limits/nodes/"+lenient.Name, `{"failures": 5}`)
	limitIs(strict, 1)
	limitIs(lenient, 5)

	c.putKey("limits/fleet", `{"failures": "many"}`)
	c.awaitCheck(strict, "node", "warning", "nomad-cuda/limits/fleet is ignored: failures cannot be a string")
	c.failOn(lenient, "lenient", 4)
	c.failOn(strict, "strict", 1)
	c.awaitNode(strict, health.NodeTripped)
	c.awaitNode(lenient, health.NodeOpen)
	c.wantText("the log", c.log(strict), "keeping the last good limits")

	_, err := c.Consul.KV().DeleteTree(keyPrefix+"limits/", nil)
	c.check(err)
	limitIs(lenient, 3)
	c.awaitNode(strict, health.NodeOpen)
}

func TestNodesProtectThemselvesWithoutConsulAndCatchUp(t *testing.T) {
	c := start(t, lab.Config{Nodes: 2, GPUs: 2, DriverHCL: slowRecovery + "\n" + longTrip})
	failing, sound := c.Nodes[0], c.Nodes[1]
	c.await("the nodes' records", func() bool { return len(c.keys("nodes/")) == 2 })
	agents := []*lab.Agent{c.ConsulServer, failing.ConsulAgent, sound.ConsulAgent}
	for _, agent := range agents {
		c.check(agent.Kill(t.Context()))
		c.check(os.RemoveAll(agent.DataDir))
	}

	c.slowDown()
	j := c.solve("solve", onNode(sound))
	bad, _ := j.awaitWork(0)
	bad.inject(simgpu.Poison)
	c.speedUp()
	j.awaitSolved()
	c.failOn(failing, "bad", 3)
	c.awaitTripShown(failing, "3 jobs failed")

	for _, agent := range agents {
		c.check(agent.Start(t.Context()))
	}
	caughtUp := func() {
		c.awaitCheck(failing, "node", "critical", "3 jobs failed")
		c.awaitCheck(sound, bad.id, "critical", "unspecified launch failure")
		c.awaitFailedJobs(3)
		c.await("the records", func() bool {
			return len(c.keys("nodes/")) == 2 && len(c.keys("faults/")) == 1 && len(c.keys("slots/")) == 1
		})
		if limit := records[fleet.NodeRecord](c, "nodes/"+failing.ID)[0].Limit; limit.Count != 3 || len(limit.Allocs) != 3 {
			t.Errorf("the count in Consul is %+v, want 3", limit)
		}
	}
	caughtUp()

	// Nor does it take an outage for the nodes to notice a loss.
	_, err := c.Consul.KV().DeleteTree(keyPrefix, nil)
	c.check(err)
	caughtUp()
}

func TestLostJobsAreListed(t *testing.T) {
	c := start(t, lab.Config{Nodes: 1, GPUs: 2, DriverHCL: slowRecovery + "\nlimits { failures = 0 }"})
	c.shell("exits", "exit 3", noRestarts, noReschedule).await(0, "failed")
	c.shell("invalid", "true", noReschedule, withConfig("max_moves", -1)).await(0, "failed")
	faulted := c.shell("faulted", faultsEverywhere, noReschedule).await(0, "failed")
	cancelled := c.shell("cancelled", "exec sleep infinity")
	cancelled.await(0, "running")
	cancelled.stop()
	cancelled.await(0, "complete")
	drained := c.shell("drained", "exec sleep infinity", noReschedule)
	drained.await(0, "running")
	_, err := c.Nomad.Nodes().UpdateDrain(c.Nodes[0].ID, &api.DrainSpec{Deadline: -1}, false, nil)
	c.check(err)

	got := map[string]string{}
	for _, lost := range c.awaitFailedJobs(4) {
		got[lost.Job] = fmt.Sprint(lost.Outcome, " ", lost.Node, " ", lost.GPUs, " ", lost.Cause)
	}
	c.wantText("exits", got["exits"], "failed node1", "exit code 3")
	c.wantText("invalid", got["invalid"], "failed", "max_moves")
	c.wantText("faulted", got["faulted"], c.gpuOf(faulted).id, "rescheduling turned off", "illegal memory access")
	c.wantText("drained", got["drained"], "unfinished")
}

func TestTheCapHoldsWhenManyNodesTripAtOnce(t *testing.T) {
	c := start(t, lab.Config{Nodes: 1, NoPlugins: true})
	const nodes, limit = 30, 10
	register := func(i int, status string) {
		// The library's own form has fields that an older Consul refuses.
		type object = map[string]any
		_, err := c.Consul.Raw().Write("/v1/catalog/register", object{
			"Node": fmt.Sprint("n", i), "Address": "127.0.0.1",
			"Service": object{"Service": fleet.ServiceName, "Meta": object{"nomad_node_id": fmt.Sprint(i), "consul_prefix": fleet.DefaultPrefix}},
			"Check":   object{"CheckID": "nomad-cuda:node", "Name": "node", "ServiceID": fleet.ServiceName, "Status": status, "Output": "TTL expired"},
		}, nil, nil)
		c.check(err)
	}
	for i := range nodes {
		register(i, consul.HealthPassing)
	}
	client, err := fleet.NewClient(fleet.Config{Endpoint: endpoint.Config{Address: c.ConsulServer.Address}, Prefix: fleet.DefaultPrefix})
	c.check(err)
	claim := func(i int) bool {
		granted, err := client.ClaimSlot(t.Context(), fmt.Sprint(i))
		if err != nil {
			t.Error(err)
		}
		return granted
	}

	var granted [nodes]atomic.Bool
	var group sync.WaitGroup
	for i := range nodes {
		group.Go(func() { granted[i].Store(claim(i)) })
	}
	group.Wait()
	var holders, others []int
	for i := range nodes {
		if granted[i].Load() {
			holders = append(holders, i)
		} else {
			others = append(others, i)
		}
	}
	if len(holders) != limit || !claim(holders[0]) {
		t.Fatalf("%d nodes hold a slot, want %d that can each ask again", len(holders), limit)
	}

	c.check(client.ReleaseSlot(t.Context(), fmt.Sprint(holders[0])))
	if !claim(others[0]) || claim(others[1]) {
		t.Error("a released slot must go to exactly one other node")
	}
	// One node leaves with its slot, and another joins.
	register(holders[1], consul.HealthCritical)
	register(nodes, consul.HealthPassing)
	if !claim(others[1]) || claim(others[2]) {
		t.Error("the slot of a node that has left must go to exactly one other node")
	}
}
