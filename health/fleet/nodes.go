package fleet

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
)

const (
	nodesFolder  = "nodes"
	failedFolder = "failed"
)

var (
	nodeFormat   = record.Format[NodeRecord]{Version: 1}
	failedFormat = record.Format[[]FailedJob]{Version: 1}
)

// NodeRecord is the copy of a node's state. The node's disk has the original.
type NodeRecord struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Updated is to the day, so that a node with no news makes no write.
	Updated     time.Time   `json:"updated"`
	Status      string      `json:"status"`
	Description string      `json:"description,omitempty"`
	Limit       LimitRecord `json:"limit"`
	GPUs        []GPURecord `json:"gpus"`
}

// LimitRecord is a node's limit as it is in force, and its count.
type LimitRecord struct {
	Failures int    `json:"failures"`
	Window   string `json:"window"`
	Cooldown string `json:"cooldown"`
	Count    int    `json:"count"`
	// Allocs are those in the count.
	Allocs []string `json:"allocs,omitempty"`
}

// GPURecord is one GPU in a [NodeRecord].
type GPURecord struct {
	ID          string        `json:"id"`
	Status      health.Status `json:"status"`
	Since       time.Time     `json:"since"`
	Description string        `json:"description,omitempty"`
}

// FailedJob is an allocation that ended without success, and was not replaced.
type FailedJob struct {
	Namespace string         `json:"namespace"`
	Job       string         `json:"job"`
	Alloc     string         `json:"alloc"`
	Task      string         `json:"task"`
	Node      string         `json:"node"`
	GPUs      []string       `json:"gpus,omitempty"`
	At        time.Time      `json:"at"`
	Outcome   health.Outcome `json:"outcome"`
	Cause     string         `json:"cause"`
}

// PublishNode brings a node's record and its list of failed jobs up to date. It
// writes whole values and never increments, so nothing is counted twice. It
// reports whether the record was missing.
func (c *Client) PublishNode(ctx context.Context, node NodeRecord, failed []FailedJob) (missing bool, err error) {
	// The record comes last: while it is missing, the caller hears so again.
	if _, err := replace(ctx, c, c.key(failedFolder, node.ID), failedFormat, failed, len(failed) > 0); err != nil {
		return false, err
	}
	return replace(ctx, c, c.key(nodesFolder, node.ID), nodeFormat, node, true)
}

// replace makes a key hold value, or nothing. Compare-and-swap keeps a request
// that was delayed on its way from undoing a later one.
func replace[T any](ctx context.Context, c *Client, key string, format record.Format[T], value T, keep bool) (missing bool, err error) {
	document, err := format.Encode(value)
	if err != nil {
		return false, err
	}
	pair, err := c.get(ctx, key)
	missing = pair.Value == nil
	switch {
	case err != nil:
		return false, err
	case !keep && missing, keep && bytes.Equal(pair.Value, document):
		return missing, nil
	case !keep:
		return missing, c.deleteUnchanged(ctx, pair)
	}
	pair.Value = document
	swapped, err := c.swap(ctx, pair)
	if err == nil && !swapped {
		err = errors.New("consul: " + key + " changed while it was being written")
	}
	return missing, err
}
