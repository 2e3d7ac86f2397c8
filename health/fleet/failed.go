package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
)

const retriedFolder = "retried"

var retriedFormat = record.Format[Retried]{Version: 1}

// Retried marks a failed job as dealt with. It has a key of its own, since a
// node rewrites its list from its disk, and it outlasts Nomad's record of the job.
type Retried struct {
	Alloc string    `json:"alloc"`
	At    time.Time `json:"at"`
	Note  string    `json:"note"`
}

// FailedJobs returns the list of the node with that id, or with "" every node's,
// oldest first. Each list that cannot be read gives an error in unreadable.
func (c *Client) FailedJobs(ctx context.Context, nodeID string) (failed []FailedJob, unreadable []error, err error) {
	pairs, err := c.listForOperator(ctx, c.key(failedFolder))
	for _, pair := range pairs {
		if nodeID != "" && pair.Key != c.key(failedFolder, nodeID) {
			continue
		}
		list, err := failedFormat.Decode(pair.Value)
		if failed = append(failed, list...); err != nil {
			unreadable = append(unreadable, fmt.Errorf("%s: %w", pair.Key, err))
		}
	}
	slices.SortStableFunc(failed, func(a, b FailedJob) int { return a.At.Compare(b.At) })
	return failed, unreadable, err
}

// RetriedJobs returns the marks by allocation. One that cannot be read is an
// error, as ignoring it could run a job twice.
func (c *Client) RetriedJobs(ctx context.Context) (map[string]Retried, error) {
	marks, unreadable, err := readAll(ctx, c, retriedFolder, retriedFormat)
	byAlloc := map[string]Retried{}
	for _, mark := range marks {
		byAlloc[mark.Alloc] = mark
	}
	return byAlloc, errors.Join(append(unreadable, err)...)
}

// MarkRetried takes a job off the list of failed ones.
func (c *Client) MarkRetried(ctx context.Context, mark Retried) error {
	document, err := retriedFormat.Encode(mark)
	if err != nil {
		return err
	}
	return needs("write", c.key(retriedFolder)+"/", c.put(ctx, c.key(retriedFolder, mark.Alloc), document))
}

// SweepRetried deletes the marks whose jobs have left every list.
func (c *Client) SweepRetried(ctx context.Context, now time.Time) error {
	return sweep(ctx, c, retriedFolder, retriedFormat, func(mark Retried) bool { return now.Sub(mark.At) >= health.LossMemory })
}
