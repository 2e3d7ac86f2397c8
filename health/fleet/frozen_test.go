package fleet

import (
	"strings"
	"testing"
	"time"

	"github.com/nomad-cuda/nomad-cuda/internal/frozen"
)

func TestReleasedRecordsOpenWhole(t *testing.T) {
	frozen.Open(t, nodeFormat, "v1/every-field/consul-node.json")
	frozen.Open(t, failedFormat, "v1/every-field/consul-failed.json")
	frozen.Open(t, faultFormat, "v1/every-field/consul-fault.json")
	frozen.Open(t, nodeFormat, "v2/every-field/consul-node.json")
	frozen.Open(t, historyFormat, "v2/every-field/consul-history.json")
	frozen.Open(t, orderFormat, "v2/every-field/consul-order.json")
	frozen.Open(t, retriedFormat, "v2/every-field/consul-retried.json")
	frozen.Open(t, censusFormat, "v2/every-field/consul-census.json")
	frozen.Open(t, holderFormat, "v2/every-field/consul-holder.json")
	frozen.Keeps(t, frozen.File(t, "v2/consul-words.json"), map[string][]any{
		"node": {NodeOpen, NodeDrained}, "nomad": {Draining, Ineligible}, "task": {Starting, Running, Ending, Moved},
	})

	node := frozen.Open(t, nodeFormat, "v1/consul/nodes/*")
	failed := frozen.Open(t, failedFormat, "v1/consul/failed/*")
	fault := frozen.Open(t, faultFormat, "v1/consul/faults/*/*/*")
	frozen.Open(t, sweepFormat, "v1/consul/swept")
	if holder := frozen.Open(t, slotFormat, "v1/consul/slots/0"); holder != node.ID || node.Limit.Count != 3 || len(failed) != 3 {
		t.Errorf("the slot is held by %q, the node is %+v, and its failed jobs are %+v", holder, node, failed)
	}

	// Each is still looked for under the key that it has.
	c := &Client{config: Config{Prefix: DefaultPrefix}}
	for _, key := range []string{
		c.key(nodesFolder, node.ID), c.key(failedFolder, node.ID), c.key(slotsFolder, "0"), c.family(fault.Job) + "/" + fault.Alloc,
	} {
		frozen.File(t, strings.Replace(key, "nomad-cuda/", "v1/consul/", 1))
	}
}

func TestReleasedOverridesOpenWhole(t *testing.T) {
	all, err := ParseOverride(frozen.File(t, "v1/consul/limits/fleet"))
	if err != nil || all.Failures == nil || *all.Failures != 3 || all.Window != 20*time.Minute || all.Cooldown != 2*time.Hour {
		t.Errorf("the fleet's is %+v, %v", all, err)
	}
	one, err := ParseOverride(frozen.File(t, "v1/consul/limits/nodes/node1"))
	if err != nil || one.Failures != nil || one.Window != 30*time.Minute {
		t.Errorf("the node's is %+v, %v", one, err)
	}
}
