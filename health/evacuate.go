package health

import (
	"cmp"
	"time"
)

const (
	// checkpointGrace is the least time that a solve gets to write its checkpoint.
	checkpointGrace = 30 * time.Second
	// moveMargin is how long a move is given before Nomad's own deadline, at which
	// Nomad would stop batch work for good.
	moveMargin = 15 * time.Second
	// littleToLose is how long a solve may have run, and still be moved at once
	// although it will begin afresh.
	littleToLose = 5 * time.Minute
)

// Evacuation is a reason for running tasks to leave, with no fault behind it.
type Evacuation struct {
	Cause string `json:"cause,omitempty"`
	// Deadline is when a task that cannot resume elsewhere is stopped all the
	// same; zero for never.
	Deadline time.Time `json:"deadline,omitzero"`
}

// JobKind is a job's type in Nomad.
type JobKind string

// The kinds that a drain treats specially.
const (
	Batch   JobKind = "batch"
	Service JobKind = "service"
)

// Policies are a job's say in how its task is stopped. The zero value is for a
// node that may not ask.
type Policies struct {
	Kind          JobKind       `json:"kind,omitempty"`
	RescheduleOff bool          `json:"reschedule_off,omitempty"`
	KillSignal    string        `json:"kill_signal,omitempty"`
	KillTimeout   time.Duration `json:"kill_timeout,omitempty"`
	// Resumes is set for a solve whose checkpoint can follow it.
	Resumes bool `json:"resumes,omitempty"`
	// Poststop is set for a task that tidies up after its allocation's work. To
	// move it would run that work again.
	Poststop bool `json:"poststop,omitempty"`
}

// PoliciesLookedUp answers [LookUpPolicies].
type PoliciesLookedUp struct {
	Task     string
	Policies Policies
}

func (e PoliciesLookedUp) apply(s *step) {
	if task, ok := s.Tasks[e.Task]; ok {
		task.Departure.LookedUp, task.Departure.Policies = true, e.Policies
	}
}

// Departure is a task's part in an evacuation.
type Departure struct {
	// Began is when a drain first concerned it. Policies are set once LookedUp is.
	Began    time.Time `json:"began,omitzero"`
	LookedUp bool      `json:"looked_up,omitempty"`
	Policies Policies  `json:"policies,omitzero"`
	// At is when it is to be stopped; zero if it may run to its end.
	At time.Time `json:"at,omitzero"`
	// Due is set once it is to go, which may be before At.
	Due bool `json:"due,omitempty"`
	// LeftToNomad is set if only Nomad's own drain is going to stop it.
	LeftToNomad bool `json:"left_to_nomad,omitempty"`
	// Asked is set once Nomad has been asked to replace a service, and Declined if
	// it would not.
	Asked    bool `json:"asked,omitempty"`
	Declined bool `json:"declined,omitempty"`
	// Cause is set once the driver is to stop the task, with Signal and Grace.
	Cause  string        `json:"cause,omitempty"`
	Signal string        `json:"signal,omitempty"`
	Grace  time.Duration `json:"grace,omitempty"`
}

// ServiceReplaced answers [ReplaceService].
type ServiceReplaced struct {
	Task      string
	Forbidden bool
}

func (e ServiceReplaced) apply(s *step) {
	if task, ok := s.Tasks[e.Task]; ok {
		task.Departure.Asked, task.Departure.Declined = true, e.Forbidden
	}
}

// ordered returns the most pressing of the drains that operators gave this driver
// and that concern a task.
func (s *step) ordered(task *Task) (first Evacuation) {
	if drain := s.Node.Drain; drain.Active() {
		first = Evacuation{"the node was drained " + drain.Reason, drain.Deadline}
	}
	for gpu := range s.known(task.GPUs) {
		if e := gpu.Evacuation; e.Cause != "" && (first.Cause == "" || sooner(e.Deadline, first.Deadline)) {
			first = e
		}
	}
	return first
}

// sooner takes the zero time for never.
func sooner(a, b time.Time) bool { return !a.IsZero() && (b.IsZero() || a.Before(b)) }

// advanceDeparture stops a running task when a drain calls for that. A drain that
// is called off in time leaves it alone.
func (s *step) advanceDeparture(task *Task) {
	d, order := &task.Departure, s.ordered(task)
	switch {
	case d.Cause != "" || task.Cancelled || task.Fault.Kind != "":
		return
	case order.Cause == "" && !s.Nomad.Draining:
		*d = Departure{}
		return
	case !d.LookedUp:
		d.Began = cmp.Or(d.Began, s.now)
		s.do(LookUpPolicies{task.Attempt})
		return
	case d.Policies.Poststop:
		return
	}

	cause, at := s.departureTerms(task, order)
	d.At, d.LeftToNomad = at, cause == ""
	d.Due = cause != "" && (task.leavesAtOnce() || !at.IsZero() && s.reached(at))
	switch {
	case !d.Due:
	case d.Policies.Kind == Service && !d.Declined:
		// Nomad then takes it out of service discovery before it is stopped.
		if !d.Asked && s.guarded(task.GPUs) {
			s.do(ReplaceService{task.Attempt})
		}
	default:
		d.Cause, d.Signal, d.Grace = cause, d.Policies.KillSignal, task.departureGrace()
		s.notify(task, nil, "Stopping the task, since %s", cause)
	}
}

// departureTerms adds Nomad's own drain to what operators have ordered. Without a
// cause, the task is left to Nomad, which moves services at the pace of their
// migrate blocks.
func (s *step) departureTerms(task *Task, order Evacuation) (cause string, at time.Time) {
	policies := task.Departure.Policies
	if !s.Nomad.Draining || policies.Kind != Batch || policies.RescheduleOff {
		return order.Cause, order.Deadline
	}
	at = order.Deadline
	if latest := s.Nomad.Deadline.Add(-task.departureGrace() - moveMargin); !s.Nomad.Deadline.IsZero() && sooner(latest, at) {
		at = latest
	}
	return cmp.Or(order.Cause, "Nomad is draining the node"), at
}

// leavesAtOnce is false for what would lose its work, which is worth waiting for.
func (t *Task) leavesAtOnce() bool {
	d := t.Departure
	losesLittle := t.Solver && (d.Policies.Resumes || d.Began.Sub(t.Admitted) < littleToLose)
	return losesLittle && !d.Policies.RescheduleOff || d.Policies.Kind == Service
}

// departureGrace is how long a task has between its signal and SIGKILL.
func (t *Task) departureGrace() time.Duration {
	grace := cmp.Or(t.Departure.Policies.KillTimeout, checkpointGrace)
	if t.Solver {
		return max(grace, checkpointGrace)
	}
	return grace
}
