package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
)

// Nodes may only read orders, so that a stolen node token can give none. A node
// cannot then keep its own folder from being empty, which makes a watch costly.
// So it watches a bell of its own, which is rung with each order.
const (
	ordersFolder = "orders"
	bellsFolder  = "bells"
)

var orderFormat = record.Format[health.Order]{Version: 1}

// Give leaves an order for a node. It stands until it is withdrawn.
func (c *Client) Give(ctx context.Context, nodeID string, order health.Order) error {
	value, err := orderFormat.Encode(order)
	if err != nil {
		return err
	}
	failed, err := c.transact(ctx,
		&api.KVTxnOp{Verb: api.KVSet, Key: c.key(ordersFolder, nodeID, order.ID), Value: value},
		&api.KVTxnOp{Verb: api.KVSet, Key: c.key(bellsFolder, nodeID), Value: []byte(order.ID)},
	)
	if len(failed) > 0 {
		return errors.New("consul did not take the order")
	}
	if errors.Is(err, ErrForbidden) {
		return fmt.Errorf("%w; the token needs to write %s/ and %s/", err, c.key(ordersFolder), c.key(bellsFolder))
	}
	return err
}

// Withdraw deletes an order. That undoes nothing that the node has done.
func (c *Client) Withdraw(ctx context.Context, nodeID, orderID string) error {
	return c.do(ctx, func(_ *api.QueryOptions, w *api.WriteOptions) error {
		_, err := c.api.KV().Delete(c.key(ordersFolder, nodeID, orderID), w)
		return err
	})
}

// Orders returns those that stand for a node, oldest first. One that cannot be
// read comes with only its id, so that the node can answer it.
func (c *Client) Orders(ctx context.Context, nodeID string) ([]health.Order, error) {
	pairs, err := c.list(ctx, c.key(ordersFolder, nodeID))
	slices.SortFunc(pairs, func(a, b *api.KVPair) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	var orders []health.Order
	for _, pair := range pairs {
		order, _ := orderFormat.Decode(pair.Value)
		order.ID = path.Base(pair.Key)
		orders = append(orders, order)
	}
	return orders, err
}

// AwaitOrders is [Client.Orders] for the node itself. With after set, it first
// waits a while for an order past that index.
func (c *Client) AwaitOrders(ctx context.Context, nodeID string, after uint64) (orders []health.Order, index uint64, err error) {
	if index, err = c.awaitChange(ctx, c.key(bellsFolder, nodeID), after); err == nil {
		orders, err = c.Orders(ctx, nodeID)
	}
	return orders, index, err
}
