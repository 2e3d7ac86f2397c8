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

// ClearReset looks for what the rules cannot know to be in the way of a reset. It
// answers [ResetCleared].
type ClearReset struct{ GPU string }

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

// LookUpPolicies is [LookUpJob] for a task that is still running. It answers
// [PoliciesLookedUp].
type LookUpPolicies struct{ Attempt Attempt }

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

// SelfCheck tests the node's filesystems. It answers [SelfChecked].
type SelfCheck struct {
	// Task and AllocDir are empty for a check of the node as such.
	Task, AllocDir string
	// AfterFailure and Returning ask for a write that reaches the disk. Returning
	// also asks for room to spare, so that a node does not flap.
	AfterFailure, Returning bool
}

// ReviewFailures finds the jobs that have also failed on another node. It
// answers [FailuresReviewed].
type ReviewFailures struct {
	Attempts []Attempt
	Since    time.Time
}

// ClaimSlot asks the fleet for leave to trip. It answers [SlotClaimed].
type ClaimSlot struct{}

// ReleaseSlot gives that up. It answers [SlotReleased].
type ReleaseSlot struct{}

// AwaitOutcome waits until an allocation is replaced, or will not be. It answers
// [OutcomeKnown].
type AwaitOutcome struct{ Attempt Attempt }

// ReplaceService has Nomad stop a service's allocation in order, and place
// another. It answers [ServiceReplaced].
type ReplaceService struct{ Attempt Attempt }

// RescueDrained waits for the end of the batch work that Nomad's drains have
// stopped since a time, and puts it back. It answers [DrainRescued].
type RescueDrained struct{ Since, LastDrain time.Time }

// FindUnheard looks for allocations that the node has failed without the driver.
// It answers [UnheardFound].
type FindUnheard struct{ Since, Until time.Time }

func (a Probe) Key() ActionKey      { return ActionKey{"probe", a.GPU} }
func (a Reset) Key() ActionKey      { return ActionKey{"reset", a.GPU} }
func (a ClearReset) Key() ActionKey { return ActionKey{"clear-reset", a.GPU} }
func (a Inspect) Key() ActionKey    { return ActionKey{"inspect", a.Task} }
func (a Evict) Key() ActionKey      { return ActionKey{"evict", a.GPU} }

// Key lets a read that must not wait displace one that does.
func (a ReadNode) Key() ActionKey {
	if a.After == 0 {
		return ActionKey{"read-node", "now"}
	}
	return ActionKey{"read-node", "on-change"}
}

func (a SetEligibility) Key() ActionKey {
	if a.Eligible {
		return ActionKey{"fence", "lift"}
	}
	return ActionKey{"fence", "raise"}
}

func (a LookUpJob) Key() ActionKey      { return ActionKey{"look-up-job", a.Attempt.ID} }
func (a LookUpPolicies) Key() ActionKey { return ActionKey{"look-up-policies", a.Attempt.ID} }
func (a RestartTask) Key() ActionKey    { return ActionKey{"restart", a.Attempt.ID} }
func (a Reschedule) Key() ActionKey     { return ActionKey{"reschedule", a.Attempt.ID} }
func (a PublishFault) Key() ActionKey   { return ActionKey{"publish-fault", a.Fault.Task} }
func (a FollowJob) Key() ActionKey      { return ActionKey{"follow-job", a.Attempt.ID} }
func (a SelfCheck) Key() ActionKey      { return ActionKey{"self-check", a.Task} }
func (ReviewFailures) Key() ActionKey   { return ActionKey{Kind: "review-failures"} }
func (FindUnheard) Key() ActionKey      { return ActionKey{Kind: "find-unheard"} }
func (ClaimSlot) Key() ActionKey        { return ActionKey{Kind: "claim-slot"} }
func (ReleaseSlot) Key() ActionKey      { return ActionKey{Kind: "release-slot"} }
func (a AwaitOutcome) Key() ActionKey   { return ActionKey{"await-outcome", a.Attempt.ID} }
func (a ReplaceService) Key() ActionKey { return ActionKey{"replace-service", a.Attempt.ID} }

// Key lets a further drain start the work afresh.
func (a RescueDrained) Key() ActionKey { return ActionKey{"rescue-drained", timestamp(a.LastDrain)} }
