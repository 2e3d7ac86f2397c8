package jobs

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

// maxLineage bounds a walk through an allocation's predecessors.
const maxLineage = health.MostMoves + 10

// LookUp gathers the policies of an attempt's job, and its earlier moves and
// faults as far as Nomad's own history shows them. It needs read-job.
func (c *Client) LookUp(ctx context.Context, attempt health.Attempt) (health.JobFacts, error) {
	alloc, err := c.allocation(ctx, attempt.Namespace, attempt.Alloc)
	if errors.Is(err, ErrNotFound) {
		return health.JobFacts{Stopped: true}, nil
	}
	if err != nil {
		return health.JobFacts{}, err
	}
	facts := health.JobFacts{
		Stopped:       alloc.unwanted(),
		Restarts:      alloc.restarts(attempt.Name),
		RescheduleOff: !alloc.reschedules(),
		Job:           alloc.jobRef(),
	}
	for earlier, err := range c.predecessors(ctx, alloc) {
		if err != nil {
			return health.JobFacts{}, err
		}
		if _, _, moved := earlier.annotation(health.AnnotationMove); moved {
			facts.Moves++
		}
		if gpus, at, ok := earlier.annotation(health.AnnotationSuspectOn); ok {
			fault := health.JobFault{Job: facts.Job, Alloc: earlier.ID, GPUs: strings.Split(gpus, ","), At: at}
			fault.Finding = c.finding(ctx, earlier.NodeID, fault)
			facts.Faults = append(facts.Faults, fault)
		}
	}
	return facts, nil
}

func (a *allocation) jobRef() health.JobRef {
	ref := health.JobRef{Namespace: a.Namespace, ID: a.JobID}
	if a.Job != nil {
		ref.Parent, ref.Revision = value(a.Job.ParentID), value(a.Job.JobModifyIndex)
	}
	return ref
}

// predecessors ranges over the allocations that alloc replaces, latest first,
// while they are recent and of the same revision of the job.
func (c *Client) predecessors(ctx context.Context, alloc *allocation) iter.Seq2[*allocation, error] {
	return func(yield func(*allocation, error) bool) {
		current := alloc
		for range maxLineage {
			if current.PreviousAllocation == "" || time.Since(time.Unix(0, current.CreateTime)) >= health.Memory {
				return
			}
			earlier, err := c.allocation(ctx, alloc.Namespace, current.PreviousAllocation)
			if errors.Is(err, ErrNotFound) || err == nil && earlier.jobRef() != alloc.jobRef() {
				return
			}
			if !yield(earlier, err) || err != nil {
				return
			}
			current = earlier
		}
	}
}

// annotation finds what the driver noted in any task's events.
func (a *allocation) annotation(key string) (note string, at time.Time, ok bool) {
	for _, state := range a.TaskStates {
		for _, event := range state.Events {
			if note, ok := event.Details[key]; ok {
				return note, time.Unix(0, event.Time), true
			}
		}
	}
	return "", time.Time{}, false
}

// finding reads another node's verdict from its GPUs' descriptions. Where that
// cannot be read, the job is not blamed.
func (c *Client) finding(ctx context.Context, nodeID string, fault health.JobFault) health.Finding {
	node, err := c.ReadNode(ctx, nodeID, 0)
	if err != nil {
		return health.GPUAtFault
	}
	var findings []health.Finding
	for _, id := range fault.GPUs {
		shown, listed := node.GPUs[id]
		if !listed {
			return health.GPUAtFault
		}
		findings = append(findings, shown.Finding(time.Since(fault.At)))
	}
	return health.Overall(findings)
}

// Follow waits for the end of the last successor of an attempt's allocation. If
// that is a success, it returns the devices that the task had there.
//
// It polls, ever more slowly: a job can run for hours, and an agent allows each
// client only so many open connections.
func (c *Client) Follow(ctx context.Context, attempt health.Attempt) ([]string, error) {
	const fastest, slowest = 500 * time.Millisecond, 5 * time.Minute
	for id, began := attempt.Alloc, time.Now(); ; {
		switch alloc, err := c.allocation(ctx, attempt.Namespace, id); {
		case err != nil:
			return nil, ignoreNotFound(err)
		case alloc.NextAllocation != "":
			id = alloc.NextAllocation
		case alloc.ended() && !alloc.failed() && alloc.unwanted():
			return nil, nil
		case alloc.ended() && !alloc.failed():
			return alloc.devices(attempt.Name), nil
		// A failed allocation may be replaced at any time, so that is no end.
		case !wait.For(ctx, min(max(time.Since(began)/4, fastest), slowest)):
			return nil, ctx.Err()
		}
	}
}
