package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
)

// WrittenOverride is an override in the form that an operator writes.
type WrittenOverride struct {
	Failures *int   `json:"failures,omitempty"`
	Window   string `json:"window,omitempty"`
	Cooldown string `json:"cooldown,omitempty"`
}

func written(o health.Override) WrittenOverride {
	span := func(d time.Duration) string {
		if d == 0 {
			return ""
		}
		return d.String()
	}
	return WrittenOverride{o.Failures, span(o.Window), span(o.Cooldown)}
}

// StoredOverride is what Consul holds for the fleet or a node.
type StoredOverride struct {
	// Node is a node's name, and empty for the fleet.
	Node string `json:"node,omitempty"`
	WrittenOverride
	// Malformed says why the nodes ignore it.
	Malformed string `json:"malformed,omitempty"`
}

// Overrides lists the fleet's override, and then the nodes'.
func (c *Client) Overrides(ctx context.Context) ([]StoredOverride, error) {
	pairs, err := c.listForOperator(ctx, c.key(limitsFolder))
	var all []StoredOverride
	for _, pair := range pairs {
		var stored StoredOverride
		if name, ok := strings.CutPrefix(pair.Key, c.key(limitsFolder, "nodes")+"/"); ok && name != "" {
			if stored.Node, _ = url.QueryUnescape(name); stored.Node == "" {
				stored.Node = name
			}
		} else if pair.Key != c.overrideKey("") {
			continue
		}
		if override, err := ParseOverride(pair.Value); err != nil {
			stored.Malformed = err.Error()
		} else {
			stored.WrittenOverride = written(override)
		}
		all = append(all, stored)
	}
	return all, err
}

// OverrideChange clears some fields, and then sets some.
type OverrideChange struct {
	ClearFailures, ClearWindow, ClearCooldown bool
	Set                                       WrittenOverride
}

// Validate holds the new values to the rules by which nodes read them.
func (c OverrideChange) Validate() error {
	_, err := c.apply(nil)
	return err
}

// apply returns nil for an override with nothing left in it.
func (c OverrideChange) apply(value []byte) ([]byte, error) {
	var o WrittenOverride
	if value != nil && (!c.ClearFailures || !c.ClearWindow || !c.ClearCooldown) {
		current, err := ParseOverride(value)
		if err != nil {
			return nil, fmt.Errorf("the present value is malformed, so clear all of it first: %w", err)
		}
		o = written(current)
	}
	changeField(&o.Failures, c.ClearFailures, c.Set.Failures)
	changeField(&o.Window, c.ClearWindow, c.Set.Window)
	changeField(&o.Cooldown, c.ClearCooldown, c.Set.Cooldown)
	if o == (WrittenOverride{}) {
		return nil, nil
	}
	value, err := json.Marshal(o)
	if err == nil {
		_, err = ParseOverride(value)
	}
	return value, err
}

func changeField[T comparable](field *T, cleared bool, to T) {
	var unset T
	if cleared || to != unset {
		*field = to
	}
}

// ChangeOverride edits the override of the named node, or with "" the fleet's.
// By compare-and-swap, it keeps what somebody else changes at the same time.
func (c *Client) ChangeOverride(ctx context.Context, node string, change OverrideChange) error {
	for key := c.overrideKey(node); ; {
		pair, err := c.get(ctx, key)
		if err != nil {
			return needs("write", c.key(limitsFolder)+"/", err)
		}
		value, err := change.apply(pair.Value)
		done := false
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", key, err)
		case value == nil && pair.ModifyIndex == 0, value != nil && bytes.Equal(value, pair.Value):
			return nil
		case value == nil:
			// The next read shows whether it went through.
			err = c.deleteUnchanged(ctx, pair)
		default:
			pair.Value = value
			done, err = c.swap(ctx, pair)
		}
		if done || err != nil {
			return needs("write", c.key(limitsFolder)+"/", err)
		}
	}
}
