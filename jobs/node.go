package jobs

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cuda/nomad-cuda/health"
)

// nodeWait is short because the rules also act on a node that does not change.
const nodeWait = 5 * time.Second

// AgentNode returns the id of the agent's own node. It needs agent:read.
func (c *Client) AgentNode(ctx context.Context) (string, error) {
	var self api.AgentSelf
	if _, err := c.get(ctx, request{}, "/v1/agent/self", &self); err != nil {
		return "", err
	}
	id := self.Stats["client"]["node_id"]
	if id == "" {
		return "", errors.New("the agent at nomad.address is not a client")
	}
	return id, nil
}

// ReadNode returns the servers' view of a node. With after set, it first waits
// a while for a change past that index.
func (c *Client) ReadNode(ctx context.Context, id string, after uint64) (health.NodeRead, error) {
	var node api.Node
	index, err := c.get(ctx, request{after: after, wait: nodeWait}, "/v1/node/"+id, &node)
	if err != nil {
		return health.NodeRead{}, err
	}
	read := health.NodeRead{
		Index:    index,
		Eligible: node.SchedulingEligibility == api.NodeSchedulingEligible,
		Draining: node.DrainStrategy != nil,
		GPUs:     map[string]health.ShownGPU{},
	}
	if node.LastDrain != nil {
		read.LastDrain = node.LastDrain.StartedAt
	}
	if node.NodeResources != nil {
		for _, group := range node.NodeResources.Devices {
			for _, device := range group.Instances {
				read.GPUs[device.ID] = health.ShownGPU{Healthy: device.Healthy, Description: device.HealthDescription}
			}
		}
	}
	return read, nil
}

// SetEligibility opens or closes a node to new work. It needs node:write.
func (c *Client) SetEligibility(ctx context.Context, id string, eligible bool) error {
	return c.do(ctx, request{}, func(q *api.QueryOptions) error {
		_, err := c.api.Nodes().ToggleEligibility(id, eligible, asWrite(q))
		return err
	})
}
