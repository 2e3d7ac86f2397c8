package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// NodeStatus is where a node stands.
type NodeStatus string

// A node that trips by count goes through probation. One that trips on a failed
// self-check alone returns as soon as that passes.
const (
	NodeOpen      NodeStatus = ""
	NodeTripped   NodeStatus = "tripped"
	NodeProbation NodeStatus = "probation"
)

// recheckPeriod paces the self-checks of a node that is waiting to return.
const recheckPeriod = time.Second

// Node is the node's own record, apart from its GPUs.
type Node struct {
	Status NodeStatus `json:"status,omitempty"`
	Since  time.Time  `json:"since,omitzero"`
	// Unseen is set until Nomad's servers are known to show the trip.
	Unseen bool `json:"unseen,omitempty"`

	// Problem is what the self-check last found, while it is tripped.
	Problem   string    `json:"problem,omitempty"`
	NextCheck time.Time `json:"-"`
	// ByCount is set while failed jobs are a reason for the trip.
	ByCount bool `json:"by_count,omitempty"`
	// Trips counts those by count since the node last proved itself.
	Trips int `json:"trips,omitempty"`

	Count Count `json:"count,omitzero"`
	Slot  Slot  `json:"slot,omitzero"`

	// Drain stands beside the status: a drained node can trip, and recover.
	Drain NodeDrain `json:"drain,omitzero"`
	// OrderedAt is when the latest drain or resume was given.
	OrderedAt time.Time `json:"ordered_at,omitzero"`
}

// Closed reports whether the node takes no work.
func (n Node) Closed() bool { return n.Status == NodeTripped || n.Drain.Active() }

// Describe says why the node is not simply open. It is empty if it is.
func (n Node) Describe() string {
	status := n.describeStatus()
	if !n.Drain.Active() {
		return status
	}
	return strings.TrimSuffix(n.Drain.marker()+" "+n.Drain.Reason+"; "+status, "; ")
}

func (n Node) describeStatus() string {
	switch n.Status {
	case NodeTripped:
		var reasons []string
		if n.Problem != "" {
			reasons = append(reasons, "a self-check failed: "+n.Problem)
		}
		if n.ByCount {
			reasons = append(reasons, n.Count.Reason)
		}
		return fmt.Sprintf("%s: %s", n.marker(), cmp.Or(strings.Join(reasons, "; "), "resumed by an operator; checking itself first"))
	case NodeProbation:
		return phraseProbation + timestamp(n.Since)
	default:
		return ""
	}
}

func (n Node) marker() string { return phraseTripped + timestamp(n.Since) }

// ShowsSuspectNode reports whether a driver's description is of a node that is
// tripped or on probation.
func ShowsSuspectNode(description string) bool {
	return strings.Contains(description, phraseTripped) || strings.Contains(description, phraseProbation)
}

// closeNode stops the node from taking work.
func (s *step) closeNode() {
	if node := &s.Node; node.Status != NodeTripped {
		node.Status, node.Since, node.Unseen = NodeTripped, s.now, true
		node.NextCheck = s.now.Add(recheckPeriod)
	}
}

// reopenNode is for a node against which nothing stands any more.
func (s *step) reopenNode() {
	node := &s.Node
	node.Status, node.Since, node.Unseen = NodeOpen, s.now, false
	if node.Trips > 0 {
		node.Status = NodeProbation
	}
	if node.ByCount {
		s.endTripByCount()
	}
}

// SelfChecked answers [SelfCheck]. One that failed may also come unasked.
type SelfChecked struct {
	// Task is empty for a check of the node as such.
	Task string
	// Problem is empty if it passed.
	Problem string
	// Full is set if the problem is a lack of space or inodes, and Scratch if it
	// is on a filesystem other than the allocations'.
	Full, Scratch bool
	// Free is the space left for allocations, and Own what the task's takes up.
	Free, Own uint64
}

func (e SelfChecked) apply(s *step) {
	node := &s.Node
	if task, ok := s.Tasks[e.Task]; ok && !task.Checked {
		task.Checked = true
		if task.Phase == Waiting {
			task.FreeAtStart = e.Free
		}
		task.FilledDisk = task.Phase == Inspecting && e.Full && s.filled(task, e)
	}
	switch {
	case e.Problem != "":
		s.closeNode()
		// The figures in it change, and each change would register the node anew.
		if node.Problem == "" {
			node.Problem = e.Problem
			s.seekUnheard()
		}
		node.NextCheck = s.now.Add(recheckPeriod)
	case e.Task == "" && node.Status == NodeTripped:
		node.Problem, node.NextCheck = "", s.now.Add(recheckPeriod)
		if node.ByCount && s.cooledDown() {
			node.Count = Count{}
			s.reopenNode()
		} else if !node.ByCount {
			s.reopenNode()
		}
	}
}

// filled tells the task that filled a disk from its neighbours, which fail too.
func (s *step) filled(task *Task, e SelfChecked) bool {
	if !e.Scratch {
		lost := task.FreeAtStart - min(e.Free, task.FreeAtStart)
		return lost > 0 && e.Own > lost/2
	}
	// Files there have no owner, so only a task that ran alone is a suspect.
	return !task.HadCompany
}

func (s *step) cooledDown() bool {
	return s.reached(s.cooledDownAt())
}

func (s *step) cooledDownAt() time.Time {
	return s.Node.Count.Tripped.Add(s.limits().Cooldown << min(max(s.Node.Trips-1, 0), maxDoublings))
}

// nodeSucceeded is a task's success, which clears the count.
func (s *step) nodeSucceeded() {
	if node := &s.Node; node.Status != NodeTripped {
		node.Count, node.Trips = Count{}, 0
		if node.Status == NodeProbation {
			node.Status, node.Since = NodeOpen, s.now
		}
	}
}

func (s *step) advanceNode() {
	node := &s.Node
	s.advanceCount()
	s.advanceSlot()
	switch node.Status {
	case NodeTripped:
		if (node.Problem != "" || !node.ByCount || s.cooledDown()) && s.reached(node.NextCheck) {
			s.do(SelfCheck{Returning: true})
		}
	case NodeProbation:
		// A node of long-running services sees no successes.
		if node.Count.Step == Counting && s.reached(node.Since.Add(s.limits().Window)) {
			node.Status, node.Since, node.Trips = NodeOpen, s.now, 0
		}
	case NodeOpen:
	}
}

// running lists the tasks that have processes.
func (s *step) running() []*Task {
	return slices.DeleteFunc(slices.Collect(inOrder(s.Tasks)), func(t *Task) bool { return t.Phase != Running })
}
