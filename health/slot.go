package health

import "time"

// Slot is this node's share in the fleet's cap on nodes that are closed by
// count. The cap keeps a bad batch or a bad release from closing the cluster.
type Slot struct {
	// Claimed is set from before a claim until after the release.
	Claimed bool `json:"claimed,omitempty"`
	Granted bool `json:"granted,omitempty"`
	// FreeAt keeps the slot until Nomad's servers have seen the node reopen.
	FreeAt time.Time `json:"free_at,omitzero"`
}

// SlotAnswer is what came of a claim.
type SlotAnswer string

// Without an answer the node trips, and asks again when Consul is back.
const (
	SlotGranted    SlotAnswer = "granted"
	SlotDenied     SlotAnswer = "denied"
	SlotUnanswered SlotAnswer = "unanswered"
)

// SlotClaimed answers [ClaimSlot].
type SlotClaimed struct{ Answer SlotAnswer }

func (e SlotClaimed) apply(s *step) {
	node := &s.Node
	node.Slot.Granted = e.Answer == SlotGranted
	switch {
	case e.Answer == SlotDenied && node.ByCount:
		s.undoTrip()
		fallthrough
	case e.Answer == SlotDenied:
		node.Count.Step, node.Count.Capped, node.Slot = Counting, true, Slot{}
	case node.Count.Step == Claiming:
		s.trip()
	}
}

// SlotReleased answers [ReleaseSlot].
type SlotReleased struct{}

func (SlotReleased) apply(s *step) { s.Node.Slot = Slot{} }

// SlotLost is a granted slot turning out to be gone. A closed node claims another.
type SlotLost struct{}

func (SlotLost) apply(s *step) { s.Node.Slot.Granted = false }

// ConsulForgot is Consul turning out to lack what this node had put there.
type ConsulForgot struct{}

func (ConsulForgot) apply(s *step) {
	s.Node.Slot.Granted = false
	for _, incident := range s.Incidents {
		incident.Published = ""
	}
}

func (s *step) advanceSlot() {
	switch node, slot := &s.Node, &s.Node.Slot; {
	case node.ByCount || node.Count.Step == Claiming:
		if slot.Claimed = true; !slot.Granted {
			s.do(ClaimSlot{})
		}
	case slot.Claimed && s.reached(slot.FreeAt):
		// From here on it may be gone, whatever the answer.
		slot.Granted = false
		s.do(ReleaseSlot{})
	}
}
