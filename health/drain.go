package health

import "time"

const reasonResumed = "resumed by an operator; probing first"

// Drain gives a GPU no more work, and lets what runs on it finish.
type Drain struct {
	GPU    string
	Reason string
}

func (e Drain) apply(s *step) {
	if gpu, ok := s.GPUs[e.GPU]; ok {
		s.drainGPU(gpu, e.Reason)
		gpu.OrderedAt = s.now
	}
}

func byOperator(reason string) string {
	if reason == "" {
		return "by an operator"
	}
	return "by an operator: " + reason
}

func (s *step) drainGPU(gpu *GPU, reason string) {
	s.leaveService(gpu, Drained, byOperator(reason))
	gpu.Reasons = []string{byOperator(reason)}
	gpu.OrderedIn, gpu.WithNode = gpu.Generation, false
}

// evacuate has a drained GPU cleared of its work.
func (s *step) evacuate(gpu *GPU, deadline time.Time) {
	gpu.Evacuation = Evacuation{Cause: "its GPU was drained " + gpu.Reasons[0], Deadline: deadline}
	gpu.EvictBefore = s.now.Add(Memory)
}

// Resume forgives a GPU its strikes and brings it back: through probes, or with
// Force at once.
type Resume struct {
	GPU   string
	Force bool
}

func (e Resume) apply(s *step) {
	gpu, ok := s.GPUs[e.GPU]
	if !ok {
		return
	}
	gpu.Strikes = nil
	for _, incident := range s.Incidents {
		if incident.caused(gpu) {
			incident.Following = false
		}
	}
	s.bringBack(gpu, e.Force)
}

func (s *step) bringBack(gpu *GPU, force bool) {
	if gpu.Status == Drained {
		gpu.EvictBefore = time.Time{}
	}
	switch {
	case gpu.Status == Healthy, gpu.Status == Probation && !force:
		return
	case force:
		gpu.Generation++
		s.enterService(gpu, Healthy, "resumed by an operator, without probes")
	default:
		s.quarantine(gpu, reasonResumed)
		gpu.Outage.Failures, gpu.Outage.Obstacle = 0, ""
	}
	gpu.OrderedIn = gpu.Generation
}

// NodeDrain is an operator's drain of the whole node.
type NodeDrain struct {
	Since  time.Time `json:"since,omitzero"`
	Reason string    `json:"reason,omitempty"`
	// Deadline is zero for none.
	Deadline time.Time `json:"deadline,omitzero"`
	// Unseen is set until Nomad's servers are known to show it.
	Unseen bool `json:"unseen,omitempty"`
}

// Active reports whether the node is drained.
func (d NodeDrain) Active() bool { return !d.Since.IsZero() }

func (d NodeDrain) marker() string { return "drained since " + timestamp(d.Since) }

func (s *step) drainNode(o Order) {
	drain := &s.Node.Drain
	if !drain.Active() {
		drain.Since, drain.Unseen = s.now, true
	}
	drain.Reason, drain.Deadline = byOperator(o.Reason), o.Deadline
}

// drainWithNode is also for a GPU that leaves quarantine, or first appears, while
// the node is drained.
func (s *step) drainWithNode(gpu *GPU) {
	reason := "with the node, " + s.Node.Drain.Reason
	s.leaveService(gpu, Drained, reason)
	gpu.Reasons, gpu.WithNode, gpu.Evacuation, gpu.EvictBefore = []string{reason}, true, Evacuation{}, s.now.Add(Memory)
}

// resumeNode ends a drain, and forgives the node its failed jobs and missing GPUs.
// A GPU that is out for a reason of its own stays out, and so does a node with a bad disk.
func (s *step) resumeNode(force bool) {
	node := &s.Node
	node.Drain, node.Count, node.Trips = NodeDrain{}, Count{}, 0
	if node.ByCount {
		s.endTripByCount()
	}
	if node.Status == NodeProbation || node.Status == NodeTripped && node.Problem == "" && force {
		s.reopenNode()
	}
	for gpu := range inOrder(s.GPUs) {
		gpu.Missed = false
		if gpu.WithNode {
			s.bringBack(gpu, force)
		}
	}
}
