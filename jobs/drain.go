package jobs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/nomad-cuda/nomad-cuda/health"
)

const (
	// rescuesAtOnce keeps within the connections that an agent allows a client.
	rescuesAtOnce = 16
	// rescuePatience is how long Nomad may say that it will place the work itself.
	rescuePatience = 30 * time.Second
)

// WatchNode returns the servers' word on a node's scheduling. With after set, it
// first waits a while for a change past that index.
func (c *Client) WatchNode(ctx context.Context, id string, after uint64) (health.NomadNode, uint64, error) {
	var node api.Node
	index, err := c.get(ctx, request{after: after, wait: longWait}, "/v1/node/"+id, &node)
	return health.NomadNode{
		Ineligible: node.SchedulingEligibility == api.NodeSchedulingIneligible,
		Draining:   node.DrainStrategy != nil,
		Deadline:   value(node.DrainStrategy).ForceDeadline,
		LastDrain:  value(node.LastDrain).StartedAt,
	}, index, err
}

// Policies says how an attempt's job wants its task stopped. It needs read-job.
func (c *Client) Policies(ctx context.Context, attempt health.Attempt) (health.Policies, error) {
	alloc, err := c.allocation(ctx, attempt.Namespace, attempt.Alloc)
	if err != nil {
		return health.Policies{}, ignoreNotFound(err)
	}
	task := alloc.task(attempt.Name)
	return health.Policies{
		Kind: alloc.kind(), RescheduleOff: !alloc.reschedules(), KillSignal: task.KillSignal, KillTimeout: value(task.KillTimeout),
		Resumes: checkpointFollows(alloc.group(), task), Poststop: isPoststop(task),
	}, nil
}

func isPoststop(task *api.Task) bool {
	return value(task.Lifecycle).Hook == api.TaskLifecycleHookPoststop
}

// ReplaceService stops a service's allocation, which the scheduler is sure to
// replace. It needs alloc-lifecycle.
func (c *Client) ReplaceService(ctx context.Context, attempt health.Attempt) error {
	return ignoreNotFound(c.stop(ctx, attempt.Namespace, attempt.Alloc))
}

func (c *Client) stop(ctx context.Context, namespace, alloc string) error {
	return c.do(ctx, request{namespace: namespace}, func(q *api.QueryOptions) error {
		_, err := c.api.Allocations().Stop(&api.Allocation{ID: alloc}, q)
		return err
	})
}

// RescueDrained puts back this driver's batch work that drains of a node have
// stopped since a time. That includes allocations whose task never started.
func (c *Client) RescueDrained(ctx context.Context, nodeID string, since time.Time) (health.DrainRescued, error) {
	var answer health.DrainRescued
	allocs, err := c.nodeAllocations(ctx, nodeID)
	var mu sync.Mutex
	var group errgroup.Group
	group.SetLimit(rescuesAtOnce)
	for _, alloc := range allocs {
		attempt, ours := alloc.attempt()
		earlier := alloc.ended() && time.Unix(0, alloc.ModifyTime).Before(since)
		if !ours || alloc.kind() != health.Batch || !alloc.DesiredTransition.Migrate || earlier {
			continue
		}
		group.Go(func() error {
			retry, err := c.rescue(ctx, attempt)
			mu.Lock()
			defer mu.Unlock()
			switch retry.Standing {
			case Settled, PutBack:
				answer.Safe = append(answer.Safe, attempt)
			case Stuck:
				answer.Lost = append(answer.Lost, health.Loss{Attempt: attempt, Cause: "Nomad's drain stopped it, and " + retry.Detail})
			default:
			}
			return ignoreNotFound(err)
		})
	}
	return answer, cmp.Or(group.Wait(), err)
}

// rescue leaves work Waiting only if it has failed, and so is followed anyway.
func (c *Client) rescue(ctx context.Context, attempt health.Attempt) (retry Retry, err error) {
	alloc, err := c.awaitAllocation(ctx, attempt.Namespace, attempt.Alloc, (*allocation).ended)
	switch {
	case err != nil:
		return retry, err
	case alloc.failed() && !alloc.unwanted():
		// It failed by itself or was moved, before the drain could stop it.
		return Retry{Standing: Waiting}, nil
	case alloc.NextAllocation != "" || alloc.finished():
		return Retry{Standing: Settled}, nil
	case !alloc.reschedules():
		return Retry{Stuck, "its job has rescheduling turned off"}, nil
	}
	began := time.Now()
	err = poll(ctx, func() (bool, error) {
		var err error
		retry, err = c.PutBack(ctx, attempt.Namespace, attempt.Alloc)
		return retry.Standing != Waiting || alloc.failed() || time.Since(began) >= rescuePatience, err
	})
	switch {
	case errors.Is(err, ErrForbidden):
		return Retry{Stuck, "the node's token lacks submit-job"}, nil
	case retry.Standing == Waiting && !alloc.failed():
		return Retry{Stuck, "Nomad has not placed it again"}, err
	default:
		return retry, err
	}
}

// finished reports whether each main task did its work before the drain could stop
// it. Nomad calls the allocation complete either way.
func (a *allocation) finished() bool {
	return !slices.ContainsFunc(a.group().Tasks, func(task *api.Task) bool {
		if task.Lifecycle != nil {
			return false
		}
		done, killing := false, false
		for _, event := range value(a.TaskStates[task.Name]).Events {
			switch event.Type {
			case api.TaskStarted:
				done = false
			case api.TaskKilling:
				killing = true
			case api.TaskTerminated:
				// The built-in solver exits 0 only with its work done.
				done = succeeded(event) && (!killing || isSolve(task))
			}
		}
		return !done
	})
}
