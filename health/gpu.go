package health

import (
	"fmt"
	"slices"
	"time"
)

// Status is where a GPU stands.
type Status string

// A GPU goes healthy → quarantined → probation → healthy by itself. Retired
// and drained last until an operator resumes it.
const (
	Healthy     Status = "healthy"
	Quarantined Status = "quarantined"
	Probation   Status = "probation"
	Retired     Status = "retired"
	Drained     Status = "drained"
)

const (
	maxHistory = 64
	maxReasons = 3
)

// GPU is the record of one schedulable device: a card or a MIG instance.
type GPU struct {
	ID     string    `json:"id"`
	Status Status    `json:"status"`
	Since  time.Time `json:"since"`
	// Reasons are the first few causes of the current status.
	Reasons []string `json:"reasons,omitempty"`
	// Absent is set while the NVIDIA driver does not list the GPU.
	Absent bool `json:"absent,omitempty"`
	// Missed is set with Absent, until an operator has resumed the node.
	Missed bool `json:"missed,omitempty"`

	// These are from the last poll.
	UncorrectedECC uint64   `json:"uncorrected_ecc,omitempty"`
	Conditions     []Fault  `json:"conditions,omitempty"`
	Warnings       []string `json:"warnings,omitempty"`

	Outage  Outage   `json:"outage,omitzero"`
	Strikes []Strike `json:"strikes,omitempty"`
	// EvictBefore is set while other drivers' allocations are to be moved off.
	EvictBefore time.Time `json:"evict_before,omitzero"`

	// WithNode is set while it is drained only because the node is.
	WithNode bool `json:"with_node,omitempty"`
	// Evacuation is set while its own drain is to clear it of tasks.
	Evacuation Evacuation `json:"evacuation,omitzero"`
	Demand     Demand     `json:"demand,omitzero"`

	// StuckTask is set while a process of that task has outlived SIGKILL.
	StuckTask string `json:"stuck_task,omitempty"`

	// Generation rises with each fault, order and probe. A probe vouches only
	// for the generation that it began, which is ProbedIn.
	Generation int `json:"generation"`
	ProbedIn   int `json:"probed_in,omitempty"`
	// OrderedIn is the generation that an operator's last order began.
	OrderedIn int `json:"ordered_in,omitempty"`
	// OrderedAt is when the latest drain or resume was given.
	OrderedAt time.Time `json:"ordered_at,omitzero"`
	// NextProbe is zero if none is planned.
	NextProbe time.Time `json:"next_probe,omitzero"`
	Probing   bool      `json:"probing,omitempty"`
	Resetting bool      `json:"resetting,omitempty"`

	LastProbe ProbeRecord `json:"last_probe,omitzero"`

	History []Transition `json:"history,omitempty"`
}

// Outage is a GPU's current or last time out of service.
type Outage struct {
	Number int       `json:"number"`
	Began  time.Time `json:"began"`
	// Unseen is set until Nomad's servers are known to show the outage.
	Unseen bool `json:"unseen,omitempty"`

	// Passes counts probes passed in a row; Failures all that failed.
	Passes   int `json:"passes,omitempty"`
	Failures int `json:"failures,omitempty"`
	// Unexcused is set if a buggy job cannot explain the outage.
	Unexcused bool `json:"unexcused,omitempty"`
	// Excused is set if a job known to be buggy caused it.
	Excused bool `json:"excused,omitempty"`
	// Obstacle says what last kept the GPU from returning.
	Obstacle string `json:"obstacle,omitempty"`

	LastReset   time.Time `json:"last_reset,omitzero"`
	ResetResult string    `json:"reset_result,omitempty"`
}

// Strike is an outage with evidence against the GPU.
type Strike struct {
	Outage int       `json:"outage"`
	At     time.Time `json:"at"`
}

// Transition is a line of a GPU's history. Evidence that changed nothing has
// From equal to To.
type Transition struct {
	At       time.Time `json:"at"`
	From     Status    `json:"from"`
	To       Status    `json:"to"`
	Evidence string    `json:"evidence"`
}

// InService reports whether the GPU may be given work.
func (g *GPU) InService() bool {
	return !g.Absent && (g.Status == Healthy || g.Status == Probation)
}

// failing reports whether the last poll showed a fault that may yet pass.
func (g *GPU) failing() bool {
	return slices.ContainsFunc(g.Conditions, func(f Fault) bool { return f.Kind == Device })
}

// record adds to the history, and sets the status.
func (s *step) record(gpu *GPU, to Status, evidence string) {
	// A fault that repeats must not push its own origin out of the history.
	for _, past := range slices.Backward(gpu.History) {
		if to != gpu.Status {
			break
		}
		if past.Evidence == evidence && s.now.Sub(past.At) < time.Hour {
			return
		}
		if past.From != past.To {
			break
		}
	}
	gpu.History = appended(gpu.History, Transition{s.now, gpu.Status, to, evidence}, maxHistory)
	if to != gpu.Status {
		gpu.Status, gpu.Since, gpu.Reasons = to, s.now, []string{evidence}
		gpu.WithNode, gpu.Evacuation = false, Evacuation{}
	}
}

// beginOutage does nothing if one is already under way.
func (s *step) beginOutage(gpu *GPU) {
	if gpu.Status == Healthy || gpu.Status == Probation {
		gpu.Outage = Outage{Number: gpu.Outage.Number + 1, Began: s.now, Unseen: true}
	}
}

// leaveService moves a GPU to a status in which it gets no work.
func (s *step) leaveService(gpu *GPU, to Status, evidence string) {
	s.beginOutage(gpu)
	gpu.Generation++
	gpu.Outage.Passes = 0
	s.record(gpu, to, evidence)
}

// enterService makes a GPU schedulable again, unless its node is drained.
func (s *step) enterService(gpu *GPU, to Status, evidence string) {
	if s.Node.Drain.Active() {
		s.record(gpu, gpu.Status, evidence)
		s.drainWithNode(gpu)
		return
	}
	s.record(gpu, to, evidence)
	gpu.Outage.Unseen = false
	gpu.EvictBefore = time.Time{}
	s.planIdleProbe(gpu)
}

// quarantine starts a full quarantine that has no fault behind it.
func (s *step) quarantine(gpu *GPU, reason string) {
	s.leaveService(gpu, Quarantined, reason)
	gpu.Outage.Unexcused = true
	gpu.NextProbe = s.now
}

// takeOut is what any fault does to a GPU.
func (s *step) takeOut(gpu *GPU, fault Fault) {
	to := Quarantined
	switch {
	case gpu.Status == Drained && !gpu.WithNode || gpu.Status == Retired:
		to = gpu.Status
	case fault.Kind == Broken:
		to = Retired
	}
	// Probes that already fail keep their pace, or their own Xids would set
	// off the next one at once.
	if gpu.Status != Quarantined || gpu.Outage.Failures == 0 {
		gpu.NextProbe = s.now
	}
	s.leaveService(gpu, to, fault.Reason)
	if len(gpu.Reasons) < maxReasons && !slices.Contains(gpu.Reasons, fault.Reason) {
		gpu.Reasons = appended(gpu.Reasons, fault.Reason, maxReasons)
	}
	if !fault.Kind.mayBeTheJob() {
		gpu.Outage.Unexcused = true
	}
	if fault.Kind == Device || fault.Kind == Broken {
		s.convict(gpu)
	}
}

// convict acts on evidence that the GPU's current outage is its own fault.
func (s *step) convict(gpu *GPU) {
	s.weighIncidents(gpu, GPUAtFault)
	s.strike(gpu, gpu.Outage.Number)
}

// strike counts an outage against a GPU, once.
func (s *step) strike(gpu *GPU, outage int) {
	strikes := gpu.RecentStrikes(s.now)
	if slices.ContainsFunc(strikes, func(k Strike) bool { return k.Outage == outage }) {
		return
	}
	gpu.Strikes = appended(strikes, Strike{outage, s.now}, s.policy.Strikes)
	if len(gpu.Strikes) >= s.policy.Strikes && gpu.Status != Retired && gpu.Status != Drained {
		reason := fmt.Sprintf("%s within a day", count(len(gpu.Strikes), "strike"))
		if gpu.Status == Quarantined {
			reason += "; the last: " + gpu.Reasons[0]
		}
		s.leaveService(gpu, Retired, reason)
	}
}

// RecentStrikes leaves out those that have expired. An outage's own strike
// lasts as long as the outage.
func (g *GPU) RecentStrikes(now time.Time) []Strike {
	return slices.DeleteFunc(slices.Clone(g.Strikes), func(k Strike) bool {
		ongoing := k.Outage == g.Outage.Number && !g.InService()
		return now.Sub(k.At) >= Memory && !ongoing
	})
}

// Evicted reports what became of other drivers' allocations on a GPU.
type Evicted struct {
	GPU     string
	Reports []string
}

func (e Evicted) apply(s *step) {
	gpu, ok := s.GPUs[e.GPU]
	if !ok {
		return
	}
	gpu.EvictBefore = time.Time{}
	for _, report := range e.Reports {
		s.record(gpu, gpu.Status, report)
	}
}

func (s *step) advanceGPUs() {
	for gpu := range inOrder(s.GPUs) {
		s.advanceDemand(gpu)
		if gpu.Absent || !s.Surveyed {
			continue
		}
		s.keepOutWhileStuck(gpu)
		s.advanceRecovery(gpu)
		// An allocation that is stopped before the guard stands could be
		// placed on the same GPU again.
		if !gpu.EvictBefore.IsZero() && s.guarded([]string{gpu.ID}) {
			s.do(Evict{gpu.ID, gpu.EvictBefore})
		}
	}
}
