package health

import (
	"fmt"
	"time"
)

// ProbeResult is how a probe went.
type ProbeResult string

// The results of a probe. Only the first two say anything about the GPU.
const (
	ProbePassed ProbeResult = "passed"
	ProbeFailed ProbeResult = "failed"
	// ProbeBusy means that it did not run, because something else is there.
	ProbeBusy ProbeResult = "busy"
	// ProbeMemoryHeld means that it did not run, because memory is held by no
	// live task.
	ProbeMemoryHeld ProbeResult = "memory-held"
	// ProbeUnable means that this node cannot run it, as without a CUDA library.
	ProbeUnable ProbeResult = "unable"
)

const (
	// A single failure may be the intermittent kind; a reset is disruptive.
	failuresBeforeReset = 2
	// cooldownsBetweenResets spaces the resets of a GPU that they do not cure.
	cooldownsBetweenResets = 20
	// maxDoublings keeps the cool-down finite under any number of strikes.
	maxDoublings = 8

	minBusyRetry = 250 * time.Millisecond
	maxBusyRetry = time.Minute
)

// ProbeRecord is how a GPU's latest probe went.
type ProbeRecord struct {
	At     time.Time   `json:"at"`
	Result ProbeResult `json:"result"`
	Detail string      `json:"detail,omitempty"`
}

// Probed answers [Probe].
type Probed struct {
	GPU        string
	Generation int
	Result     ProbeResult
	Detail     string
}

func (e Probed) apply(s *step) {
	gpu, ok := s.GPUs[e.GPU]
	if !ok || !gpu.Probing || e.Generation != gpu.ProbedIn {
		return
	}
	gpu.Probing, s.Probed = false, true
	gpu.LastProbe = ProbeRecord{s.now, e.Result, e.Detail}
	if s.probedOnDemand(gpu, e) {
		return
	}
	// A failure still counts after a newer fault, which is often its own Xid.
	stale := e.Generation != gpu.Generation && e.Result != ProbeFailed
	if stale || e.Generation < gpu.OrderedIn {
		return
	}
	switch {
	case gpu.InService():
		s.probedInService(gpu, e)
	case gpu.Status == Quarantined:
		s.probedInQuarantine(gpu, e)
	}
}

func (s *step) probedInService(gpu *GPU, e Probed) {
	switch e.Result {
	case ProbePassed:
		s.provedItself(gpu)
	case ProbeFailed:
		s.takeOut(gpu, Fault{Device, "a probe of the idle GPU failed: " + e.Detail})
		s.probeFailed(gpu, e.Detail)
	case ProbeMemoryHeld:
		s.takeOut(gpu, Fault{HeldMemory, e.Detail})
	case ProbeUnable:
		s.record(gpu, gpu.Status, "cannot probe: "+e.Detail)
		s.planIdleProbe(gpu)
	case ProbeBusy:
		s.planIdleProbe(gpu)
	}
}

func (s *step) probedInQuarantine(gpu *GPU, e Probed) {
	outage := &gpu.Outage
	waited := s.now.Sub(gpu.Since)
	switch e.Result {
	case ProbePassed:
		outage.Passes++
		outage.Obstacle = ""
		gpu.NextProbe = s.now.Add(s.probeSpacing(gpu))
		s.weighIncidents(gpu, GPUSound)
		return
	case ProbeFailed:
		s.probeFailed(gpu, e.Detail)
		return
	case ProbeMemoryHeld:
		outage.Obstacle = "waiting: " + e.Detail
		// A dead process's memory takes a moment to return. Later than that,
		// only a reset brings it back.
		if waited >= s.policy.Cooldown {
			s.considerReset(gpu)
		}
	case ProbeBusy:
		outage.Obstacle = "waiting: " + e.Detail
	case ProbeUnable:
		outage.Obstacle = "cannot probe: " + e.Detail
	}
	outage.Passes = 0
	gpu.NextProbe = s.now.Add(min(max(waited/4, minBusyRetry), maxBusyRetry))
}

func (s *step) probeFailed(gpu *GPU, detail string) {
	outage := &gpu.Outage
	outage.Passes = 0
	outage.Failures++
	outage.Unexcused = true
	outage.Obstacle = detail
	s.record(gpu, gpu.Status, "a probe failed: "+detail)
	s.convict(gpu)
	gpu.NextProbe = s.now.Add(s.probeSpacing(gpu))
	if outage.Failures >= failuresBeforeReset {
		s.considerReset(gpu)
	}
}

func (s *step) considerReset(gpu *GPU) {
	next := gpu.Outage.LastReset.Add(cooldownsBetweenResets * s.policy.Cooldown)
	if s.policy.AllowReset && gpu.Status == Quarantined && !s.now.Before(next) {
		gpu.Resetting = true
	}
}

// ResetTried answers [Reset].
type ResetTried struct {
	GPU string
	// Refusal is empty if the GPU was reset.
	Refusal string
}

func (e ResetTried) apply(s *step) {
	gpu, ok := s.GPUs[e.GPU]
	if !ok || !gpu.Resetting {
		return
	}
	gpu.Resetting = false
	gpu.Outage.LastReset = s.now
	gpu.Outage.ResetResult = "the reset was refused: " + e.Refusal
	if e.Refusal == "" {
		gpu.Outage.ResetResult = "the GPU was reset"
		gpu.NextProbe = s.now
	}
	s.record(gpu, gpu.Status, gpu.Outage.ResetResult)
	if gpu.Demand.Verb == VerbReset {
		progress := OrderDone
		if e.Refusal != "" {
			progress = OrderFailed
		}
		s.settleDemand(gpu, progress, gpu.Outage.ResetResult)
	}
}

// provedItself acts on a passed probe or a finished task, on a GPU in service.
func (s *step) provedItself(gpu *GPU) {
	if gpu.Status == Probation && s.now.Sub(gpu.Since) >= s.policy.Probation {
		s.record(gpu, Healthy, "probation passed")
	}
	s.planIdleProbe(gpu)
}

func (s *step) planIdleProbe(gpu *GPU) {
	switch {
	case gpu.Status == Probation:
		gpu.NextProbe = s.now.Add(s.policy.Cooldown)
	case s.policy.ProbePeriod > 0:
		gpu.NextProbe = s.now.Add(s.policy.ProbePeriod)
	default:
		gpu.NextProbe = time.Time{}
	}
}

// probeSpacing spreads the probes so that the last falls at the end of the
// cool-down.
func (s *step) probeSpacing(gpu *GPU) time.Duration {
	cooldown := s.policy.Cooldown << min(len(gpu.RecentStrikes(s.now)), maxDoublings)
	return cooldown / time.Duration(max(s.policy.Probes-1, 1))
}

func (s *step) advanceRecovery(gpu *GPU) {
	if gpu.Status == Quarantined && !gpu.failing() {
		switch outage := gpu.Outage; {
		case outage.Passes >= s.policy.Probes:
			s.enterService(gpu, Probation, fmt.Sprintf("%d probes passed in a row", outage.Passes))
		case outage.Passes > 0 && outage.Excused && !outage.Unexcused:
			s.enterService(gpu, Probation, "a probe passed, and the job is known to fault everywhere")
		}
	}
	if s.Node.Drain.Active() && gpu.InService() {
		s.drainWithNode(gpu)
	}

	probeable := gpu.InService() || gpu.Status == Quarantined
	if probeable && !gpu.Probing && !gpu.Resetting && !gpu.NextProbe.IsZero() && s.idle(gpu) && s.reached(gpu.NextProbe) {
		s.beginProbe(gpu)
	}
	switch {
	case gpu.Probing:
		s.do(Probe{gpu.ID, gpu.ProbedIn})
	case gpu.Resetting:
		s.do(Reset{gpu.ID})
	}
}

func (s *step) beginProbe(gpu *GPU) {
	gpu.Generation++
	gpu.Probing, gpu.ProbedIn = true, gpu.Generation
}
