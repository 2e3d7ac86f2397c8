//go:build e2e

package e2e

import (
	"testing"
	"time"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/health/fleet"
	"github.com/nomad-cuda/nomad-cuda/internal/endpoint"
	"github.com/nomad-cuda/nomad-cuda/internal/frozen"
)

func TestNewerConsulRecordsAreLeftIntact(t *testing.T) {
	c := start(t, lab.Config{Nodes: 1, NoPlugins: true})
	client, err := fleet.NewClient(fleet.Config{Endpoint: endpoint.Config{Address: c.ConsulServer.Address}, Prefix: fleet.DefaultPrefix})
	c.check(err)
	ctx, node := t.Context(), fleet.NodeRecord{ID: "n"}
	fault := health.JobFault{Job: health.JobRef{Namespace: "default", ID: "job"}, Alloc: "a"}

	// Each key is tried alone, since one refusal would hide the next write.
	for _, key := range []string{"nodes/n", "failed/n", "faults/default/job/a", "slots/0", "holders/n", "census", "swept"} {
		_, err := c.Consul.KV().DeleteTree(keyPrefix, nil)
		c.check(err)
		c.putKey(key, frozen.Newer)

		// Whether a call fails or passes over the record, it must not change it.
		_, _ = client.PublishNode(ctx, node, []fleet.FailedJob{{Job: "job"}})
		_, _ = client.PublishNode(ctx, node, nil)
		_ = client.PublishFault(ctx, fault)
		_, _ = client.ClaimSlot(ctx, node.ID)
		_ = client.ReleaseSlot(ctx, node.ID)
		_ = client.Sweep(ctx, time.Now())

		if kept := c.keys(key); len(kept) != 1 || string(kept[0].Value) != frozen.Newer {
			t.Errorf("a newer %s was changed or deleted", key)
		}
		if len(c.keys("")) == 1 {
			t.Errorf("a newer %s kept every other record from being written", key)
		}
	}

	c.putKey("limits/fleet", `{"version": 999, "failures": 1}`)
	override, _, err := client.ReadOverride(ctx, "", 0)
	c.check(err)
	if c.wantText("the override", override.Malformed, "version 999"); override.Failures != nil {
		t.Error("a newer override is in force")
	}
}
