package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Verb is what an order asks for.
type Verb string

// The verbs. The last two are for a GPU only.
const (
	VerbDrain  Verb = "drain"
	VerbResume Verb = "resume"
	VerbProbe  Verb = "probe"
	VerbReset  Verb = "reset"
)

// MaxOrders is how many orders may await one node, and how many receipts it keeps.
const MaxOrders = 64

// Order is an operator's, for a GPU or the whole node. It takes effect once,
// however often it is read.
type Order struct {
	ID   string `json:"id"`
	Verb Verb   `json:"verb"`
	// GPU is empty for the node.
	GPU    string `json:"gpu,omitempty"`
	Reason string `json:"reason,omitempty"`
	// By is who gave it, in their own word.
	By    string    `json:"by,omitempty"`
	Given time.Time `json:"given,omitzero"`
	// Deadline is when a drain stops what is still running; zero for never.
	Deadline time.Time `json:"deadline,omitzero"`
	// Force resumes without probes.
	Force bool `json:"force,omitempty"`
	// Expires keeps a node that was away from acting on what is long outdated.
	Expires time.Time `json:"expires,omitzero"`
}

// Progress is how far an order has come.
type Progress string

// A probe or a reset is under way for a while. Other orders are done at once.
const (
	OrderUnderWay Progress = "under-way"
	OrderDone     Progress = "done"
	// OrderFailed is a probe or a reset that was tried, and failed.
	OrderFailed  Progress = "failed"
	OrderRefused Progress = "refused"
)

// Receipt is the node's answer to an order.
type Receipt struct {
	Order    string    `json:"order"`
	At       time.Time `json:"at"`
	Progress Progress  `json:"progress"`
	Detail   string    `json:"detail,omitempty"`
}

// Orders is what the node remembers of them.
type Orders struct {
	Receipts []Receipt `json:"receipts,omitempty"`
	// Standing are the ids of those that were read last, and have been taken.
	Standing []string `json:"standing,omitempty"`
}

// Receipt returns the answer to an order, if it has been taken.
func (o Orders) Receipt(id string) (Receipt, bool) {
	i := slices.IndexFunc(o.Receipts, func(r Receipt) bool { return r.Order == id })
	if i < 0 {
		return Receipt{}, false
	}
	return o.Receipts[i], true
}

// OrdersRead is all the orders that Consul holds for the node, oldest first.
type OrdersRead struct{ Orders []Order }

func (e OrdersRead) apply(s *step) {
	var standing []string
	for _, order := range e.Orders {
		order.apply(s)
		standing = append(standing, order.ID)
	}
	s.Orders.Standing = standing
}

func (o Order) apply(s *step) {
	if _, taken := s.Orders.Receipt(o.ID); taken || slices.Contains(s.Orders.Standing, o.ID) {
		return
	}
	s.journal(strings.Fields(o.GPU), "%s", o.describe())
	s.Orders.Receipts = appended(s.Orders.Receipts, Receipt{Order: o.ID, At: s.now, Progress: OrderDone}, MaxOrders)

	gpu, known := s.GPUs[o.GPU]
	switch {
	case !o.Expires.IsZero() && !s.now.Before(o.Expires):
		s.answer(o.ID, OrderRefused, "it had expired when the node read it")
	case o.GPU != "" && !known:
		s.answer(o.ID, OrderRefused, "the node has no such GPU")
	case s.overtaken(o):
		s.answer(o.ID, OrderRefused, "a later drain or resume has already been carried out")
	case o.Verb == VerbDrain && known:
		s.drainGPU(gpu, o.Reason)
		s.evacuate(gpu, o.Deadline)
	case o.Verb == VerbDrain:
		s.drainNode(o)
	case o.Verb == VerbResume && known && s.Node.Drain.Active() && gpu.WithNode:
		s.answer(o.ID, OrderRefused, "the whole node is drained, so resume the node")
	case o.Verb == VerbResume && known:
		Resume{o.GPU, o.Force}.apply(s)
	case o.Verb == VerbResume:
		s.resumeNode(o.Force)
	case (o.Verb == VerbProbe || o.Verb == VerbReset) && known:
		s.demand(gpu, o)
	default:
		s.answer(o.ID, OrderRefused, "this release of the driver does not know the order")
	}
}

// overtaken reports whether an order was held up, as by an outage of Consul, while
// a later one came another way. If not, the order is now the latest.
func (s *step) overtaken(o Order) bool {
	if o.Verb != VerbDrain && o.Verb != VerbResume || o.Given.IsZero() {
		return false
	}
	latest := &s.Node.OrderedAt
	if gpu, ok := s.GPUs[o.GPU]; ok {
		latest = &gpu.OrderedAt
	}
	if o.Given.Before(*latest) {
		return true
	}
	// A clock that is ahead must not lock everybody else out.
	*latest = o.Given
	if s.now.Before(o.Given) {
		*latest = s.now
	}
	return false
}

func (o Order) describe() string {
	text := fmt.Sprintf("an order to %s %s", o.Verb, cmp.Or(o.GPU, "the node"))
	if o.By != "" {
		text += ", from " + o.By
	}
	if o.Reason != "" {
		text += ": " + o.Reason
	}
	return text
}

func (s *step) answer(order string, progress Progress, detail string) {
	s.Orders.Receipts = slices.Clone(s.Orders.Receipts)
	for i := range s.Orders.Receipts {
		if receipt := &s.Orders.Receipts[i]; receipt.Order == order {
			receipt.Progress, receipt.Detail = progress, detail
		}
	}
	if progress == OrderRefused {
		s.journal(nil, "refused an order: %s", detail)
	}
}
