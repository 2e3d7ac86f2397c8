package health

import "time"

// NomadNode is what Nomad's servers say of the node's scheduling.
type NomadNode struct {
	Ineligible bool `json:"ineligible,omitempty"`
	Draining   bool `json:"draining,omitempty"`
	// Deadline is that of the drain; zero for none.
	Deadline time.Time `json:"deadline,omitzero"`
	// LastDrain is when the latest drain began.
	LastDrain time.Time `json:"last_drain,omitzero"`
}

// Scheduling follows Nomad's own drains of the node. One that is forced, or that
// reaches its deadline, stops batch work and may never replace it.
type Scheduling struct {
	NomadNode
	// Known is set once the servers have been asked. Drains that were over by then
	// are none of this driver's business.
	Known bool `json:"known,omitempty"`
	// RescueSince is set while what the drains since then stopped is to be put back.
	RescueSince time.Time `json:"rescue_since,omitzero"`
}

// NomadNodeSeen is the servers' current word on the node.
type NomadNodeSeen struct{ Node NomadNode }

func (e NomadNodeSeen) apply(s *step) {
	was := s.Nomad
	s.Nomad.NomadNode, s.Nomad.Known = e.Node, true
	if (was.Known || e.Node.Draining) && !e.Node.LastDrain.Equal(was.LastDrain) {
		s.journal(nil, "Nomad began to drain the node")
		if was.RescueSince.IsZero() {
			s.Nomad.RescueSince = e.Node.LastDrain
		}
	}
}

// DrainRescued answers [RescueDrained].
type DrainRescued struct {
	// Safe have run again, will, or had finished. Lost will not.
	Safe []Attempt
	Lost []Loss
}

func (e DrainRescued) apply(s *step) {
	s.Nomad.RescueSince = time.Time{}
	for _, attempt := range e.Safe {
		s.journal(attempt.GPUs, "%s was stopped by Nomad's drain, and is not lost", attempt.describe())
		delete(s.Endings, attempt.Alloc)
		s.unlist(attempt.Alloc)
	}
	for _, loss := range e.Lost {
		s.journal(loss.GPUs, "%s is unfinished: %s", loss.describe(), loss.Cause)
		s.mayBeLost(loss.Attempt, loss.Cause)
	}
}

// rescuing reports whether it is too early to call stopped work lost.
func (s *step) rescuing() bool { return !s.Nomad.RescueSince.IsZero() && !s.Nomad.Draining }

func (s *step) advanceRescue() {
	if !s.rescuing() {
		return
	}
	// A week after the last drain, an operator has long since dealt with it.
	if last := s.Nomad.LastDrain; s.now.Sub(last) >= LossMemory {
		s.Nomad.RescueSince = time.Time{}
		return
	}
	s.do(RescueDrained{Since: s.Nomad.RescueSince, LastDrain: s.Nomad.LastDrain})
}
