// Package health holds the rules that turn evidence into verdicts on GPUs and
// jobs. It does no I/O and reads no clock.
//
// The rules are level-triggered. [Policy.Step] returns all the work that the
// new state calls for, not only what the event added, so storing the state
// records every action before it is done, and a restart resumes whatever was
// under way. Each action is safe to repeat, and reports back as an event.
package health

import "time"

// Plan is the work that a state calls for.
type Plan struct {
	Actions []Action
	// WakeAt is when to step again with a [Tick]; zero if nothing is due.
	WakeAt time.Time
}

// Step applies one event. It leaves its argument unchanged.
func (p Policy) Step(state State, event Event, now time.Time) (State, Plan) {
	s := &step{State: state.clone(), policy: p, now: now}
	event.apply(s)

	// Each pass may enable the one before it: a verdict quarantines a GPU,
	// which starts a move, which refuses a task. Four rounds settle
	// the longest such chain.
	for range 4 {
		s.plan = Plan{}
		s.advanceTasks()
		s.advanceNode()
		s.advanceMoves()
		s.advanceUnheard()
		s.advanceRescue()
		s.advanceEndings()
		s.advanceIncidents()
		s.advanceGPUs()
		s.advanceFence()
	}
	s.journalStatus(state.Node.Status)
	return s.State, s.plan
}

// step is one run of the rules, on its own copy of the state.
type step struct {
	State
	policy Policy
	now    time.Time
	plan   Plan
}

func (s *step) do(action Action) {
	s.plan.Actions = append(s.plan.Actions, action)
}

// reached reports whether t has come. If not, it asks to be woken then.
func (s *step) reached(t time.Time) bool {
	if !s.now.Before(t) {
		return true
	}
	if s.plan.WakeAt.IsZero() || t.Before(s.plan.WakeAt) {
		s.plan.WakeAt = t
	}
	return false
}
