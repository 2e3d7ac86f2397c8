package health

import (
	"fmt"
	"slices"
	"time"
)

// CountStep is how far a count that has reached its limit is from a trip.
type CountStep string

// Between the limit and the trip, no task starts and none is seen to end.
const (
	Counting CountStep = ""
	// Reviewing strikes out the jobs that also fail elsewhere.
	Reviewing CountStep = "reviewing"
	// Claiming asks for one of the fleet's slots for closed nodes.
	Claiming CountStep = "claiming"
)

const (
	// reviewPatience keeps an absent Nomad from holding up a trip.
	reviewPatience = 2 * time.Second
	// claimPatience is long because Consul is slowest when many nodes trip at once,
	// which is when the cap matters. One that is away fails the claim sooner.
	claimPatience = time.Minute
	// reviewPeriod is how often a tripped node checks that its count still stands.
	reviewPeriod = 3 * time.Second
	// temporaryPerFailure is how many temporary failures weigh as much as another.
	temporaryPerFailure = 3
	// MostFailures is the highest limit that can be set.
	MostFailures = 100
)

// Count holds the jobs that have failed on this node since its last success.
type Count struct {
	Failures []Failure `json:"failures,omitempty"`
	Step     CountStep `json:"step,omitempty"`
	// Stepped is when the step began, or the last review ended.
	Stepped time.Time `json:"stepped,omitzero"`

	// Tripped and Reason are set by a trip.
	Tripped time.Time `json:"tripped,omitzero"`
	Reason  string    `json:"reason,omitempty"`
	// Capped is set if only the fleet's cap keeps the node open.
	Capped bool `json:"capped,omitempty"`
}

// Failure is an allocation's latest failed attempt.
type Failure struct {
	Attempt
	At        time.Time `json:"at"`
	Cause     string    `json:"cause"`
	Temporary bool      `json:"temporary,omitempty"`
	Reviewed  bool      `json:"reviewed,omitempty"`
	// Repeated is set if the allocation had failed before, and was restarted in place.
	Repeated bool `json:"repeated,omitempty"`
}

// Jobs is the count: of different jobs, with temporary failures weighing less.
func (c Count) Jobs() int {
	weights := map[[2]string]int{}
	for _, f := range c.Failures {
		job, weight := [2]string{f.Namespace, f.Job}, temporaryPerFailure
		if f.Temporary {
			weight = 1
		}
		weights[job] = max(weights[job], weight)
	}
	total := 0
	for _, weight := range weights {
		total += weight
	}
	return total / temporaryPerFailure
}

func (s *step) overLimit() bool {
	limit := s.limits().Failures
	// Trips includes the current one, if there is one.
	if node := s.Node; limit > 0 && (node.Trips > 1 || node.Trips == 1 && !node.ByCount) {
		limit = 1
	}
	jobs := s.Node.Count.Jobs()
	return limit > 0 && (jobs >= limit || jobs == limit-1 && s.choked())
}

// choked reports whether failing jobs hold all the GPUs through their restarts,
// so that the count cannot grow. One job alone proves nothing against a node.
func (s *step) choked() bool {
	var held []string
	repeated := false
	for _, failure := range s.Node.Count.Failures {
		if !failure.Temporary && len(failure.GPUs) > 0 {
			held, repeated = append(held, failure.GPUs...), repeated || failure.Repeated
		}
	}
	for _, gpu := range s.GPUs {
		if gpu.InService() && !slices.Contains(held, gpu.ID) {
			return false
		}
	}
	return repeated && s.Node.Count.Jobs() > 1
}

// countFailure is called once for each attempt, by its verdict.
func (s *step) countFailure(task *Task, cause string, temporary bool) {
	count := &s.Node.Count
	others := slices.DeleteFunc(slices.Clone(count.Failures), func(f Failure) bool { return f.Alloc == task.Alloc })
	failure := Failure{Attempt: task.Attempt, At: s.now, Cause: cause, Temporary: temporary, Repeated: len(others) < len(count.Failures)}
	count.Failures = appended(others, failure, MostFailures*temporaryPerFailure)
	s.expireFailures()
	if s.Node.Status != NodeTripped && count.Step == Counting && s.overLimit() {
		count.Step, count.Stepped = Reviewing, s.now
		for i := range count.Failures {
			count.Failures[i].Reviewed = false
		}
	}
}

func (s *step) expireFailures() {
	if count := &s.Node.Count; !s.Node.ByCount {
		count.Failures = slices.DeleteFunc(slices.Clone(count.Failures), func(f Failure) bool {
			return s.reached(f.At.Add(s.limits().Window))
		})
		count.Capped = count.Capped && s.overLimit()
	}
}

// FailuresReviewed answers [ReviewFailures].
type FailuresReviewed struct {
	// FailsElsewhere has an entry for the id of each attempt that was reviewed.
	FailsElsewhere map[string]bool
}

func (e FailuresReviewed) apply(s *step) {
	count := &s.Node.Count
	var kept []Failure
	for _, failure := range count.Failures {
		elsewhere, reviewed := e.FailsElsewhere[failure.ID]
		if failure.Reviewed = failure.Reviewed || reviewed; !elsewhere {
			kept = append(kept, failure)
		}
	}
	count.Failures = kept
	if s.Node.ByCount {
		count.Stepped = s.now
	}
}

func (s *step) advanceCount() {
	node, count := &s.Node, &s.Node.Count
	s.expireFailures()
	if !s.overLimit() {
		count.Step = Counting
		if node.ByCount {
			s.undoTrip()
		}
		return
	}
	if count.Step == Reviewing {
		pending := slices.ContainsFunc(count.Failures, func(f Failure) bool { return !f.Reviewed })
		if !pending || s.reached(count.Stepped.Add(reviewPatience)) {
			count.Step, count.Stepped = Claiming, s.now
		}
	}
	if count.Step == Claiming && (node.Slot.Granted || s.reached(count.Stepped.Add(claimPatience))) {
		s.trip()
	}
	if count.Step == Reviewing || node.ByCount && s.reached(count.Stepped.Add(reviewPeriod)) {
		review := ReviewFailures{Since: s.now.Add(-s.limits().Window)}
		for _, failure := range count.Failures {
			review.Attempts = append(review.Attempts, failure.Attempt)
		}
		s.do(review)
	}
}

// trip closes the node, and gives the jobs in the count another chance.
func (s *step) trip() {
	node, c := &s.Node, &s.Node.Count
	c.Reason = count(c.Jobs(), "job") + " failed with no success between"
	if node.Trips > 0 {
		c.Reason = "a job failed while the node was on probation"
	}
	c.Step, c.Stepped, c.Tripped, c.Capped = Counting, s.now, s.now, false
	node.ByCount, node.Trips = true, node.Trips+1
	s.closeNode()

	for _, failure := range c.Failures {
		_, moving := s.Moves[failure.ID]
		restarted := slices.ContainsFunc(s.running(), func(t *Task) bool { return t.sameTaskAs(failure.Attempt) })
		if !failure.Temporary && !moving && !restarted {
			s.beginMove(failure.Attempt, Move{Cause: fmt.Sprintf("%s, on a node that then tripped: %s", failure.Cause, c.Reason), Counted: true})
		}
	}
}

// undoTrip is for a trip that has turned out to be unjust, or is over the cap.
func (s *step) undoTrip() {
	node := &s.Node
	node.Trips--
	if node.Problem == "" {
		s.reopenNode()
	}
	s.endTripByCount()
}

// endTripByCount leaves the node its slot until Nomad's servers can have seen it
// reopen.
func (s *step) endTripByCount() {
	s.Node.ByCount, s.Node.Slot.FreeAt = false, s.now.Add(FingerprintWindow)
}
