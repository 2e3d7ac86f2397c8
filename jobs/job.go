package jobs

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// Key names a job. Without a namespace it is in the client's.
type Key struct {
	Namespace string `json:"namespace"`
	ID        string `json:"job"`
}

func (k Key) path(resource ...string) string {
	return strings.Join(append([]string{"/v1/job", url.PathEscape(k.ID)}, resource...), "/")
}

// readJob decodes a job, or one of its resources, into out.
func (c *Client) readJob(ctx context.Context, job Key, out any, resource ...string) error {
	_, err := c.get(ctx, request{namespace: job.Namespace}, job.path(resource...), out)
	return needsCapability("read-job", err)
}

// allocationsOf lists those of this incarnation of a job, oldest first.
func (c *Client) allocationsOf(ctx context.Context, job Key) (allocs []*api.AllocationListStub, err error) {
	err = c.readJob(ctx, job, &allocs, "allocations")
	slices.SortFunc(allocs, func(a, b *api.AllocationListStub) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	return allocs, err
}

// openEvaluations lists those that may yet place something.
func (c *Client) openEvaluations(ctx context.Context, job Key) (open []*api.Evaluation, err error) {
	err = c.readJob(ctx, job, &open, "evaluations")
	return slices.DeleteFunc(open, func(e *api.Evaluation) bool {
		return e.Status != api.EvalStatusPending && e.Status != api.EvalStatusBlocked
	}), err
}

// evaluate has the scheduler look at a job, and returns once it has.
func (c *Client) evaluate(ctx context.Context, job Key, options api.EvalOptions) error {
	var eval string
	err := c.do(ctx, request{namespace: job.Namespace}, func(q *api.QueryOptions) (err error) {
		eval, _, err = c.api.Jobs().EvaluateWithOpts(job.ID, options, asWrite(q))
		return err
	})
	if err != nil {
		return err
	}
	return c.awaitEvaluation(ctx, job.Namespace, eval)
}

func (c *Client) awaitEvaluation(ctx context.Context, namespace, id string) error {
	for index := uint64(0); ; {
		var eval api.Evaluation
		var err error
		index, err = c.get(ctx, request{namespace, index, longWait}, "/v1/evaluation/"+id, &eval)
		if err != nil || eval.Status != api.EvalStatusPending {
			return err
		}
	}
}

// registerOnce does nothing if a job of that id exists.
func (c *Client) registerOnce(ctx context.Context, job *api.Job) error {
	err := c.do(ctx, request{namespace: value(job.Namespace)}, func(q *api.QueryOptions) error {
		_, _, err := c.api.Jobs().EnforceRegister(job, 0, asWrite(q))
		return err
	})
	if err != nil && strings.Contains(err.Error(), "job already exists") {
		return nil
	}
	return needsCapability("submit-job", err)
}
