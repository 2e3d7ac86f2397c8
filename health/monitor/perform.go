package monitor

import (
	"context"
	"errors"
	"fmt"

	"github.com/nomad-cuda/nomad-cuda/health"
)

// perform carries out an action. With an error, the action is tried again after
// a delay if the rules still want it; there may be an answer all the same.
func (m *Monitor) perform(ctx context.Context, action health.Action) (health.Event, error) {
	switch a := action.(type) {
	case health.Probe:
		result, detail := m.probe(ctx, a.GPU)
		return health.Probed{GPU: a.GPU, Generation: a.Generation, Result: result, Detail: detail}, nil
	case health.Reset:
		return m.reset(ctx, a), nil
	case health.ClearReset:
		return m.clearReset(ctx, a.GPU), nil
	case health.Inspect:
		return m.inspect(ctx, a), nil
	case health.Evict:
		return m.evict(ctx, a)
	case health.ReadNode:
		return m.readNode(ctx, a)
	case health.SetEligibility:
		return m.setEligibility(ctx, a)
	case health.LookUpJob:
		return m.lookUpJob(ctx, a.Attempt)
	case health.LookUpPolicies:
		return m.lookUpPolicies(ctx, a.Attempt)
	case health.ReplaceService:
		return m.replaceService(ctx, a.Attempt)
	case health.RescueDrained:
		return m.rescueDrained(ctx, a)
	case health.FindUnheard:
		return m.findUnheard(ctx, a)
	case health.RestartTask:
		return m.restartTask(ctx, a.Attempt)
	case health.Reschedule:
		return m.reschedule(ctx, a)
	case health.FollowJob:
		return m.followJob(ctx, a.Attempt)
	case health.SelfCheck:
		return m.selfCheck(ctx, a), nil
	case health.ReviewFailures:
		return m.reviewFailures(ctx, a)
	case health.AwaitOutcome:
		return m.awaitOutcome(ctx, a.Attempt)
	case health.ClaimSlot:
		return m.claimSlot(ctx)
	case health.ReleaseSlot:
		return m.releaseSlot(ctx)
	case health.PublishFault:
		return m.publishFault(ctx, a.Fault)
	default:
		return nil, fmt.Errorf("%w: %T", errors.ErrUnsupported, action)
	}
}
