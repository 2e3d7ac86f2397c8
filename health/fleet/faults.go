package fleet

import (
	"cmp"
	"context"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
)

// SweepPeriod is how often some one node deletes the expired records.
const SweepPeriod = time.Hour

const faultsFolder = "faults"

var (
	faultFormat = record.Format[health.JobFault]{Version: 1}
	sweepFormat = record.Format[time.Time]{Version: 1}
)

// family is the folder that a job shares with its sibling dispatches.
func (c *Client) family(job health.JobRef) string {
	return c.key(faultsFolder, job.Namespace, cmp.Or(job.Parent, job.ID))
}

// PublishFault adds a fault to its job's record, or updates it. An allocation
// has one node, so each key has one writer.
func (c *Client) PublishFault(ctx context.Context, fault health.JobFault) error {
	value, err := faultFormat.Encode(fault)
	if err != nil {
		return err
	}
	return c.put(ctx, c.family(fault.Job)+"/"+fault.Alloc, value)
}

// Faults returns the records of a job and its siblings. It passes over entries
// that it cannot read, since less evidence only ever favours the job.
func (c *Client) Faults(ctx context.Context, job health.JobRef) ([]health.JobFault, error) {
	pairs, err := c.list(ctx, c.family(job))
	var faults []health.JobFault
	for _, pair := range pairs {
		if fault, err := faultFormat.Decode(pair.Value); err == nil {
			faults = append(faults, fault)
		}
	}
	return faults, err
}

// Sweep deletes expired records, unless another node has done so within the
// last period. So the fleet lists them once a period, whatever its size.
func (c *Client) Sweep(ctx context.Context, now time.Time) error {
	if won, err := c.claimSweep(ctx, now); !won {
		return err
	}
	pairs, err := c.list(ctx, c.key(faultsFolder))
	if err != nil {
		return err
	}
	for _, pair := range pairs {
		if fault, err := faultFormat.Decode(pair.Value); err != nil || now.Sub(fault.At) < health.Memory {
			continue
		}
		if err := c.do(ctx, func(_ *api.QueryOptions, w *api.WriteOptions) error {
			_, _, err := c.api.KV().DeleteCAS(pair, w)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) claimSweep(ctx context.Context, now time.Time) (won bool, err error) {
	claim := &api.KVPair{Key: c.key("swept")}
	if claim.Value, err = sweepFormat.Encode(now); err != nil {
		return false, err
	}
	err = c.do(ctx, func(q *api.QueryOptions, w *api.WriteOptions) error {
		last, _, err := c.api.KV().Get(claim.Key, q)
		if err != nil {
			return err
		}
		if last != nil {
			if at, err := sweepFormat.Decode(last.Value); err == nil && now.Sub(at).Abs() < SweepPeriod {
				return nil
			}
			claim.ModifyIndex = last.ModifyIndex
		}
		won, _, err = c.api.KV().CAS(claim, w)
		return err
	})
	return won, err
}
