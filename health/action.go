package health

import "time"

// Action is work for the world outside the rules.
type Action interface {
	// Key names the work: it is under way at most once for each key, and is
	// called off when a plan no longer lists that key.
	Key() ActionKey
}

// ActionKey identifies an action from one plan to the next.
type ActionKey struct {
	Kind, Subject string
}

// Probe runs a test program on a GPU, if it is idle. It answers [Probed].
type Probe struct {
	GPU        string
	Generation int
}

// Reset resets a GPU. It answers [ResetTried].
type Reset struct{ GPU string }

// Inspect takes a fresh reading of the GPUs of a task that failed. It answers
// [Inspected].
type Inspect struct {
	Task string
	GPUs []string
}

// Evict moves other drivers' allocations off a GPU. It answers [Evicted].
type Evict struct {
	GPU string
	// PlacedBefore spares allocations that came after the fault.
	PlacedBefore time.Time
}

// ReadNode reads the servers' view of this node, once its index is past
// After. It answers [NodeRead] or [NodeUnreadable].
type ReadNode struct{ After uint64 }

// SetEligibility raises or lifts the fence. It answers [EligibilitySet].
type SetEligibility struct{ Eligible bool }

// LookUpJob gathers a job's policies and record. It answers [JobLookedUp].
type LookUpJob struct{ Attempt Attempt }

// RestartTask has Nomad restart a task without delay, so that the start can be
// refused. It answers [RestartTried].
type RestartTask struct{ Attempt Attempt }

// Reschedule waits for an allocation to end and, with Force, has it replaced
// whatever its reschedule policy has left. It answers [Rescheduled].
type Reschedule struct {
	Attempt Attempt
	Force   bool
}

// PublishFault shares a job's fault with the fleet. It answers [FaultPublished].
type PublishFault struct{ Fault JobFault }

// FollowJob waits for the end of a moved allocation's last successor. It
// answers [JobFollowed].
type FollowJob struct{ Attempt Attempt }

// Key implements [Action].
func (a Probe) Key() ActionKey { return ActionKey{"probe", a.GPU} }

// Key implements [Action].
func (a Reset) Key() ActionKey { return ActionKey{"reset", a.GPU} }

// Key implements [Action].
func (a Inspect) Key() ActionKey { return ActionKey{"inspect", a.Task} }

// Key implements [Action].
func (a Evict) Key() ActionKey { return ActionKey{"evict", a.GPU} }

// Key implements [Action]. A read that must not wait displaces one that does.
func (a ReadNode) Key() ActionKey {
	if a.After == 0 {
		return ActionKey{"read-node", "now"}
	}
	return ActionKey{"read-node", "on-change"}
}

// Key implements [Action].
func (a SetEligibility) Key() ActionKey {
	if a.Eligible {
		return ActionKey{"fence", "lift"}
	}
	return ActionKey{"fence", "raise"}
}

// Key implements [Action].
func (a LookUpJob) Key() ActionKey { return ActionKey{"look-up-job", a.Attempt.ID} }

// Key implements [Action].
func (a RestartTask) Key() ActionKey { return ActionKey{"restart", a.Attempt.ID} }

// Key implements [Action].
func (a Reschedule) Key() ActionKey { return ActionKey{"reschedule", a.Attempt.ID} }

// Key implements [Action].
func (a PublishFault) Key() ActionKey { return ActionKey{"publish-fault", a.Fault.Task} }

// Key implements [Action].
func (a FollowJob) Key() ActionKey { return ActionKey{"follow-job", a.Attempt.ID} }
