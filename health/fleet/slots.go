package fleet

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/hashicorp/consul/api"

	"github.com/nomad-cuda/nomad-cuda/internal/record"
)

// The cap is a row of numbered keys, each of which one node can take by
// compare-and-swap. Nodes that trip together then seldom meet on one key, as they
// all would on a single counter.
const (
	slotsFolder = "slots"
	// nodesPerSlot lets a third of the fleet be closed by count.
	nodesPerSlot = 3
	claimTries   = 20
)

var slotFormat = record.Format[string]{Version: 1}

// ClaimSlot reports whether a node may close for its count of failures.
func (c *Client) ClaimSlot(ctx context.Context, nodeID string) (bool, error) {
	members, unnamed, err := c.members(ctx)
	if err != nil {
		return false, err
	}
	members[nodeID] = true
	limit := max(1, (len(members)+unnamed)/nodesPerSlot)
	claim, err := slotFormat.Encode(nodeID)
	if err != nil {
		return false, err
	}

	for range claimTries {
		pairs, err := c.list(ctx, c.key(slotsFolder))
		if err != nil {
			return false, err
		}
		free := map[string]*api.KVPair{}
		for n := range limit {
			key := c.key(slotsFolder, strconv.Itoa(n))
			free[key] = &api.KVPair{Key: key}
		}
		taken := 0
		for _, pair := range pairs {
			switch holder, _ := slotFormat.Decode(pair.Value); {
			case holder == nodeID:
				return true, nil
			case members[holder]:
				taken++
				delete(free, pair.Key)
			case free[pair.Key] != nil:
				// Its holder has left, and no longer counts.
				free[pair.Key] = pair
			}
		}
		if taken >= limit {
			return false, nil
		}
		slot := anyOf(free)
		slot.Value = claim
		if won, err := c.swap(ctx, slot); won || err != nil {
			return won, err
		}
	}
	// So many rivals mean that the fleet is at its cap, or about to be.
	return false, nil
}

func anyOf(pairs map[string]*api.KVPair) *api.KVPair {
	return slices.Collect(maps.Values(pairs))[rand.N(len(pairs))]
}

// ReleaseSlot gives up a node's slot, if it has one.
func (c *Client) ReleaseSlot(ctx context.Context, nodeID string) error {
	pairs, err := c.list(ctx, c.key(slotsFolder))
	for _, pair := range pairs {
		if holder, _ := slotFormat.Decode(pair.Value); holder == nodeID {
			err = errors.Join(err, c.deleteUnchanged(ctx, pair))
		}
	}
	return err
}
