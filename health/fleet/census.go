package fleet

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/nomad-cuda/nomad-cuda/internal/record"
)

// Counting the fleet costs in proportion to its size. So when many nodes trip
// together, one counts and the others use its result.
const (
	censusKey = "census"
	// censusLife is no longer than Consul takes to notice that a plugin has died.
	censusLife = checkTTL
	// censusPatience is how long a node waits for another's count.
	censusPatience = 5 * time.Second
	// A fleet below largeFleet is cheap to count, and one node more or less
	// matters to its cap, so each claim has a new census.
	largeFleet = 50
	// nodesPerSlot lets a third of the fleet be closed by count.
	nodesPerSlot = 3
)

type census struct {
	At time.Time `json:"at"`
	// Counting is set from At until the result takes its place.
	Counting bool `json:"counting,omitempty"`
	Nodes    int  `json:"nodes,omitempty"`
	// Slots is how many may be claimed, from slot 0 on.
	Slots int `json:"slots,omitempty"`
}

var censusFormat = record.Format[census]{Version: 1}

// currentCensus returns one that is recent, or that ended since the call began.
func (c *Client) currentCensus(ctx context.Context, nodeID string) (census, error) {
	pair, err := c.get(ctx, c.key(censusKey))
	for first := pair.ModifyIndex; err == nil; {
		last, unreadable := censusFormat.Decode(pair.Value)
		recent := last.Nodes >= largeFleet && time.Since(last.At).Abs() < censusLife
		switch seen := pair.ModifyIndex; {
		case errors.Is(unreadable, record.ErrNewer):
			return c.takeCensus(ctx, nodeID)
		case last.Counting:
			if pair, err = c.awaitCensus(ctx, seen); err != nil || pair.ModifyIndex != seen {
				continue
			}
		case unreadable == nil && (recent || seen != first):
			return last, nil
		}

		var won bool
		if won, err = c.beginCensus(ctx, pair); won {
			// Others wait for it, even if this node's claim is called off.
			return c.shareCensus(context.WithoutCancel(ctx), nodeID)
		} else if err == nil {
			pair, err = c.get(ctx, pair.Key)
		}
	}
	return census{}, err
}

func (c *Client) awaitCensus(ctx context.Context, after uint64) (pair *api.KVPair, err error) {
	err = c.block(ctx, after, censusPatience, func(q *api.QueryOptions) error {
		pair, _, err = c.api.KV().Get(c.key(censusKey), q)
		return err
	})
	return cmp.Or(pair, &api.KVPair{Key: c.key(censusKey)}), err
}

func (c *Client) beginCensus(ctx context.Context, last *api.KVPair) (won bool, err error) {
	if last.Value, err = censusFormat.Encode(census{At: time.Now(), Counting: true}); err != nil {
		return false, err
	}
	return c.swap(ctx, last)
}

func (c *Client) shareCensus(ctx context.Context, nodeID string) (census, error) {
	result, err := c.takeCensus(ctx, nodeID)
	if err != nil {
		return census{}, err
	}
	document, err := censusFormat.Encode(result)
	if err != nil {
		return census{}, err
	}
	return result, c.put(ctx, c.key(censusKey), document)
}

// takeCensus counts the fleet, and frees the slots of nodes that have left it.
func (c *Client) takeCensus(ctx context.Context, nodeID string) (census, error) {
	// The slots come first, so that a holder who has only just joined is a member.
	slots, err := c.list(ctx, c.key(slotsFolder))
	if err != nil {
		return census{}, err
	}
	members, unnamed, err := c.members(ctx)
	if err != nil {
		return census{}, err
	}
	members[nodeID] = true

	held := map[string]bool{}
	for _, slot := range slots {
		if holder, unreadable := slotFormat.Decode(slot.Value); members[holder] || errors.Is(unreadable, record.ErrNewer) {
			held[slot.Key] = true
		} else if err := c.vacate(ctx, slot, holder); err != nil {
			return census{}, err
		}
	}
	nodes := len(members) + unnamed
	return census{At: time.Now(), Nodes: nodes, Slots: c.claimable(max(1, nodes/nodesPerSlot), held)}, nil
}

// claimable is the length of the row of slots that, if all were taken, would
// bring those held to the limit. A fleet that has shrunk has holders beyond it.
func (c *Client) claimable(limit int, held map[string]bool) (slots int) {
	for room := limit - len(held); room > 0 || room == 0 && held[c.slotKey(slots)]; slots++ {
		if !held[c.slotKey(slots)] {
			room--
		}
	}
	return slots
}
