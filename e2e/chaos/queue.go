package chaos

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

// depth keeps some jobs waiting for any GPU that is freed, fit or not.
const depth = nodes*gpusPerNode + 3

func query(ctx context.Context) *api.QueryOptions { return new(api.QueryOptions).WithContext(ctx) }

func write(ctx context.Context) *api.WriteOptions { return new(api.WriteOptions).WithContext(ctx) }

// feed submits and cancels the jobs. It returns when all have ended or none has
// for too long, which is for the checker to judge.
func (r *run) feed(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	queueing, queueEnded := context.WithCancel(ctx)
	group.Go(func() error {
		defer queueEnded()
		submitted, ended := 0, 0
		for moved := time.Now(); ended < len(r.Plan.Jobs) && wait.For(ctx, pollPeriod); {
			if time.Since(moved) > r.Patience {
				r.Logf("no job has ended for %v", r.Patience)
				return nil
			}
			live, _, err := r.lab.Nomad.Jobs().List((&api.QueryOptions{Filter: `Status != "dead"`}).WithContext(ctx))
			if err != nil {
				continue // the server is away
			}
			if now := submitted - len(live); now > ended {
				ended, moved = now, time.Now()
			}
			for _, job := range r.Plan.Jobs[submitted:min(len(r.Plan.Jobs), submitted+max(0, depth-len(live)))] {
				if err := r.submit(ctx, job); err != nil {
					return fmt.Errorf("submitting %s: %w", job.ID, err)
				}
				if submitted++; job.CancelAfter > 0 {
					group.Go(func() error { return r.cancel(ctx, queueing, job) })
				}
			}
		}
		return ctx.Err()
	})
	return group.Wait()
}

// submit is safe to repeat: Nomad does not run an unchanged job again.
func (r *run) submit(ctx context.Context, job Job) error {
	return r.persist(ctx, func() error {
		_, _, err := r.lab.Nomad.Jobs().Register(job.spec(r.models()), write(ctx))
		return err
	})
}

func (r *run) cancel(ctx, queueing context.Context, job Job) error {
	if job.CancelAtWork {
		if _, found := r.sight(queueing, job.ID); !found {
			return nil
		}
	}
	wait.For(ctx, job.CancelAfter)
	r.mu.Lock()
	r.cancelled[job.ID] = true
	r.mu.Unlock()
	return r.persist(ctx, func() error {
		_, _, err := r.lab.Nomad.Jobs().Deregister(job.ID, false, write(ctx))
		return err
	})
}
