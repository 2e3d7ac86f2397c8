package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/nomad-cuda/nomad-cuda/internal/record"
)

// Nodes returns every node's record, by name. Each record that cannot be read
// gives an error in unreadable.
func (c *Client) Nodes(ctx context.Context) (nodes []NodeRecord, unreadable []error, err error) {
	nodes, unreadable, err = readAll(ctx, c, nodesFolder, nodeFormat)
	slices.SortFunc(nodes, func(a, b NodeRecord) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return nodes, unreadable, err
}

// Node returns one node's record.
func (c *Client) Node(ctx context.Context, id string) (NodeRecord, error) {
	node, found, err := read(ctx, c, c.key(nodesFolder, id), nodeFormat)
	if err == nil && !found {
		err = fmt.Errorf("consul holds no record of node %.8s", id)
	}
	return node, err
}

// Live returns the ids of the nodes whose Consul agent and plugin are alive. Any
// other's record is stale.
func (c *Client) Live(ctx context.Context) (map[string]bool, error) {
	ids, _, err := c.members(ctx)
	return ids, err
}

func read[T any](ctx context.Context, c *Client, key string, format record.Format[T]) (value T, found bool, err error) {
	pair, err := c.get(ctx, key)
	if err != nil || pair.Value == nil {
		return value, false, needs("read", key, err)
	}
	if value, err = format.Decode(pair.Value); err != nil {
		err = fmt.Errorf("%s: %w", key, err)
	}
	return value, true, err
}

func readAll[T any](ctx context.Context, c *Client, folder string, format record.Format[T]) (values []T, unreadable []error, err error) {
	pairs, err := c.listForOperator(ctx, c.key(folder))
	for _, pair := range pairs {
		if value, err := format.Decode(pair.Value); err != nil {
			unreadable = append(unreadable, fmt.Errorf("%s: %w", pair.Key, err))
		} else {
			values = append(values, value)
		}
	}
	return values, unreadable, err
}

// FindNode picks a node by its name, or by the start of its id.
func FindNode(nodes []NodeRecord, name string) (NodeRecord, error) {
	var found []NodeRecord
	for _, node := range nodes {
		if node.Name == name {
			found = append(found, node)
		}
	}
	if len(found) == 0 && name != "" {
		found = slices.DeleteFunc(slices.Clone(nodes), func(n NodeRecord) bool { return !strings.HasPrefix(n.ID, name) })
	}
	return only(found, "node", name, func(n NodeRecord) string { return fmt.Sprintf("%s (%.8s)", n.Name, n.ID) })
}

// FindGPU picks a GPU by the start of its UUID, with or without "GPU-".
func FindGPU(gpus []GPURecord, prefix string) (GPURecord, error) {
	found := slices.DeleteFunc(slices.Clone(gpus), func(g GPURecord) bool {
		_, digits, _ := strings.Cut(g.ID, "-")
		return prefix == "" || !strings.HasPrefix(g.ID, prefix) && !strings.HasPrefix(digits, prefix)
	})
	return only(found, "GPU", prefix, func(g GPURecord) string { return g.ID })
}

// only returns the one match for a name, or says why there is none.
func only[T any](found []T, kind, name string, describe func(T) string) (one T, err error) {
	const shown = 5
	if len(found) == 0 {
		return one, fmt.Errorf("no %s matches %q", kind, name)
	}
	if len(found) == 1 {
		return found[0], nil
	}
	var names []string
	for _, match := range found[:min(len(found), shown)] {
		names = append(names, describe(match))
	}
	if len(found) > shown {
		names = append(names, "…")
	}
	return one, fmt.Errorf("%q matches %d %ss: %s", name, len(found), kind, strings.Join(names, ", "))
}
