package health

import (
	"fmt"
	"slices"
)

// Resuming reports whether a GPU is in quarantine only to be probed after a resume.
func (g *GPU) Resuming() bool {
	return g.Status == Quarantined && slices.Contains(g.Reasons, reasonResumed)
}

// NextForGPU says what happens to a GPU if nobody steps in. It names no time that
// moves with each probe, so the words of a GPU that stays as it is stay too.
func (p Policy) NextForGPU(state State, gpu *GPU) string {
	s := &step{State: state, policy: p}
	left := count(max(p.Probes-gpu.Outage.Passes, 1), "more passed probe")
	switch {
	case gpu.Status == Healthy:
		return ""
	case gpu.Status == Probation:
		return "is healthy at its first success after " + timestamp(gpu.Since.Add(p.Probation))
	case gpu.WithNode:
		return "stays out until the node is resumed"
	case gpu.Status == Drained:
		return "stays out until it is resumed"
	case gpu.Status == Retired:
		return "stays out: have it checked, then resume it"
	case gpu.Resetting:
		return "is being reset, and is then probed"
	case s.holderOf(gpu.ID) != nil || gpu.StuckTask != "":
		return "is probed once its task has ended"
	case gpu.failing():
		return "returns once the fault has cleared, after " + left
	case gpu.Outage.Failures > 0 && gpu.Outage.Passes == 0 && !p.AllowReset:
		return "is probed until " + count(p.Probes, "probe") + " pass in a row; a reset may help"
	default:
		return "returns after " + left
	}
}

// NextForNode says what happens to a node if nobody steps in.
func (p Policy) NextForNode(state State) string {
	s := &step{State: state, policy: p}
	switch node := state.Node; {
	case node.Drain.Active():
		return "takes no work until it is resumed"
	case node.Status == NodeTripped && node.Problem != "":
		return "reopens by itself once its self-check passes, so free some space or mend the disk"
	case node.Status == NodeTripped && node.ByCount:
		return "is on probation after a self-check at " + timestamp(s.cooledDownAt())
	case node.Status == NodeTripped:
		return "reopens once its self-check passes"
	case node.Status == NodeProbation:
		return "is open at its next success, or at " + timestamp(node.Since.Add(s.limits().Window)) + "; a failure trips it"
	case state.Nomad.Draining:
		return "takes no work while Nomad drains it"
	case state.Nomad.Ineligible && !state.Fence.Ours:
		return "takes no work until nomad node eligibility -enable"
	default:
		return ""
	}
}

// Next says what a drain has in store for a running task.
func (t *Task) Next() string {
	switch d := t.Departure; {
	case t.Phase != Running:
		return ""
	case t.Halt || t.Cancelled || d.Due || d.Asked:
		return "is being stopped"
	case d.Began.IsZero():
		return ""
	case !d.LookedUp:
		return "runs on until Nomad answers"
	case d.LeftToNomad:
		return "is left to Nomad's drain"
	case d.At.IsZero():
		return "runs to its end"
	default:
		return fmt.Sprintf("is stopped at %s, unless it ends first", timestamp(d.At))
	}
}
