package health

import (
	"strings"
	"time"
)

// FenceStep is the change of eligibility that is under way.
type FenceStep string

// The fence is either still, or being raised or lifted.
const (
	FenceStill   FenceStep = ""
	FenceRaising FenceStep = "raising"
	FenceLifting FenceStep = "lifting"
)

// lateRaiseWindow is how long a raise that got no answer may yet take effect.
// Nomad holds a call for 5 s while it has no leader, and a write for 30 s.
const lateRaiseWindow = time.Minute

// Fence keeps the node ineligible from the moment that it or a GPU leaves
// service until Nomad's servers know. In those seconds they would hand it one queued
// job after another.
type Fence struct {
	Step FenceStep `json:"step,omitempty"`
	// Ours is set from before this node makes itself ineligible until after it
	// has undone that. No other ineligibility is ever lifted.
	Ours bool `json:"ours,omitempty"`
	// LastDrain is the node's latest drain when it was last seen eligible. A later
	// one makes the ineligibility the operator's.
	LastDrain time.Time `json:"last_drain,omitzero"`
	// LateUntil is set after a raise that got no answer. Until a read at that time,
	// an ineligibility is taken to be that raise, arriving late.
	LateUntil time.Time `json:"late_until,omitzero"`

	// The rest is what the servers last said, and starts afresh with each fence.

	// Closed is set while the node is ineligible, by whoever's doing.
	Closed bool `json:"closed,omitempty"`
	// Index is that of the last read; 0 if the last one failed.
	Index uint64 `json:"index,omitempty"`
	// Forbidden is set if this node may not change its eligibility.
	Forbidden bool `json:"forbidden,omitempty"`
}

// resume forgets what may have changed while the driver was away.
func (f *Fence) resume(now time.Time) {
	if f.Step == FenceRaising {
		f.LateUntil = now.Add(lateRaiseWindow)
	}
	*f = Fence{Ours: f.Ours, LastDrain: f.LastDrain, LateUntil: f.LateUntil}
}

// MayStand reports whether the node may be, or yet become, ineligible by its own doing.
func (f Fence) MayStand() bool { return f.Ours || !f.LateUntil.IsZero() }

// NodeRead answers [ReadNode].
type NodeRead struct {
	Index     uint64
	Eligible  bool
	Draining  bool
	LastDrain time.Time
	GPUs      map[string]ShownGPU
	// Driver is the description of the driver's health.
	Driver string
}

func (e NodeRead) apply(s *step) {
	fence := &s.Fence
	if fence.Step != FenceStill {
		return
	}
	for _, gpu := range s.GPUs {
		shown, listed := e.GPUs[gpu.ID]
		switch {
		case listed && !shown.Healthy && strings.Contains(shown.Description, gpu.Outage.marker()):
			gpu.Outage.Unseen = false
		case !listed && (gpu.Absent || s.now.Sub(gpu.Outage.Began) >= FingerprintWindow):
			// Not merely on its way there: the device plugin does not offer it.
			gpu.Outage.Unseen = false
		}
	}
	if strings.Contains(e.Driver, s.Node.marker()) {
		s.Node.Unseen = false
	}
	if strings.Contains(e.Driver, s.Node.Drain.marker()) {
		s.Node.Drain.Unseen = false
	}
	fence.Index, fence.Closed = e.Index, !e.Eligible
	if e.Eligible {
		fence.LastDrain = e.LastDrain
	}
	drained := e.Draining || !e.LastDrain.Equal(fence.LastDrain)
	fence.Ours = fence.MayStand() && !e.Eligible && !drained
	if !s.now.Before(fence.LateUntil) {
		fence.LateUntil = time.Time{}
	}
	switch needed := s.fenceNeeded(); {
	case needed && e.Eligible && !fence.Forbidden:
		fence.Step, fence.Ours = FenceRaising, true
	case !needed && fence.Ours:
		fence.Step, fence.Closed = FenceLifting, false
	}
}

// NodeUnreadable answers [ReadNode].
type NodeUnreadable struct{}

func (NodeUnreadable) apply(s *step) { s.Fence.Index = 0 }

// EligibilitySet answers [SetEligibility].
type EligibilitySet struct {
	// Done is false if the change failed, or may have.
	Done      bool
	Forbidden bool
}

func (e EligibilitySet) apply(s *step) {
	fence := &s.Fence
	switch {
	case fence.Step == FenceRaising && e.Forbidden:
		fence.Ours, fence.Forbidden = false, true
	case fence.Step == FenceRaising && e.Done:
		fence.Closed = true
	case fence.Step == FenceLifting && e.Done:
		*fence = Fence{LastDrain: fence.LastDrain, LateUntil: fence.LateUntil}
	default:
		if fence.Step == FenceRaising {
			fence.LateUntil = s.now.Add(lateRaiseWindow)
		}
		// Look again before trying again: an operator may have acted meanwhile.
		fence.Index = 0
	}
	fence.Step = FenceStill
}

func (s *step) fenceNeeded() bool {
	for _, gpu := range s.GPUs {
		if gpu.Outage.Unseen {
			return true
		}
	}
	return s.Node.Unseen || s.Node.Drain.Unseen
}

// guarded reports whether a task's place can be freed without a bad GPU or node
// being scheduled. Until then the task is kept "running".
func (s *step) guarded(gpus []string) bool {
	for gpu := range s.known(gpus) {
		if gpu.Outage.Unseen && !s.covers(gpu.Outage.Began) {
			return false
		}
	}
	node := s.Node
	return node.Count.Step == Counting && (!node.Unseen || s.covers(node.Since)) && (!node.Drain.Unseen || s.covers(node.Drain.Since))
}

// covers reports whether an outage that the servers have not been seen to show
// is harmless all the same.
func (s *step) covers(began time.Time) bool {
	// A node that can watch the servers waits longer for them to catch up than
	// one that has to guess.
	window := FingerprintWindow
	if s.Fence.Index != 0 {
		window *= 4
	}
	return s.Fence.Closed || s.reached(began.Add(window))
}

func (s *step) advanceFence() {
	fence := &s.Fence
	switch {
	case fence.Step != FenceStill:
		s.do(SetEligibility{Eligible: fence.Step == FenceLifting})
	case s.fenceNeeded() && !fence.Closed && !fence.Forbidden:
		s.do(ReadNode{})
	case s.fenceNeeded():
		s.do(ReadNode{After: fence.Index})
	case fence.Ours, fence.MayStand() && s.reached(fence.LateUntil):
		s.do(ReadNode{})
	case fence.MayStand():
		s.do(ReadNode{After: fence.Index})
	default:
		*fence = Fence{}
	}
}
