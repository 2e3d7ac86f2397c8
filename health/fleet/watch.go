package fleet

import (
	"context"
	"time"

	"github.com/hashicorp/consul/api"
)

const watchWait = 5 * time.Minute

// awaitChange waits until something in a folder has changed past an index, or a
// while has passed, and returns the folder's index. With after 0 it does not wait.
//
// For a key or folder that is absent, Consul gives the index of the whole store,
// so every node would wake at every other's write. An empty key with the folder's
// own name keeps that from happening.
func (c *Client) awaitChange(ctx context.Context, folder string, after uint64) (index uint64, err error) {
	var names []string
	err = c.block(ctx, after, watchWait, func(q *api.QueryOptions) error {
		var meta *api.QueryMeta
		// The separator folds the folder's keys into one name.
		if names, meta, err = c.api.KV().Keys(folder, "/", q); err == nil {
			index = max(meta.LastIndex, 1)
		}
		return err
	})
	if err == nil && len(names) == 0 {
		// A token that may not write it only makes the watch costly.
		_, _ = c.swap(ctx, &api.KVPair{Key: folder})
	}
	return index, err
}

// block makes a query that waits for a change past an index.
func (c *Client) block(ctx context.Context, after uint64, wait time.Duration, query func(*api.QueryOptions) error) error {
	// Consul adds up to a sixteenth to the wait.
	return c.doWithin(ctx, wait+wait/16+requestTimeout, func(q *api.QueryOptions, _ *api.WriteOptions) error {
		q.WaitIndex, q.WaitTime = after, wait
		return query(q)
	})
}
