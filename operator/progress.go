package operator

import (
	"fmt"
	"slices"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/health/fleet"
)

// tell prints each piece of news once.
func (e *Errand) tell(history fleet.History, receipt health.Receipt) {
	say := func(at time.Time, format string, args ...any) {
		line := fmt.Sprintf(format, args...)
		if key := at.String() + line; !e.told[key] {
			e.told[key] = true
			e.Progress.Line("%s %s", time.Now().Format(time.TimeOnly), line)
		}
	}
	say(receipt.At, "%s has the order", e.Target.Node.name())
	for _, event := range e.Target.Events(history) {
		switch {
		case !event.At.After(receipt.At):
			// Those of the order's own moment only repeat it.
		case event.GPU == "":
			say(event.At, "%s", event.Text)
		default:
			say(event.At, "%s is %s: %s", shortGPU(event.GPU), event.Status, event.Text)
		}
	}
	for _, task := range e.Target.tasks() {
		if e.Order.Verb == health.VerbDrain && task.Next != "" {
			say(receipt.At, "job %s (allocation %.8s) %s", task.Job, task.Alloc, task.Next)
		}
	}
	for _, gpu := range e.Target.GPUs() {
		if e.Order.Verb == health.VerbResume && gpu.Status == health.Quarantined {
			say(receipt.At, "%s %s (%s)", shortGPU(gpu.ID), gpu.Next, gpu.Why)
		}
	}
}

// judge gives no outcome while there is more to wait for.
func (e *Errand) judge(receipt health.Receipt) (Outcome, string) {
	switch t := e.Target; {
	case receipt.Progress == health.OrderRefused:
		return Refused, fmt.Sprintf("%s refused the %s: %s", t.Node.name(), e.Order.Verb, receipt.Detail)
	case receipt.Progress == health.OrderFailed:
		return Failed, fmt.Sprintf("%s: %s", t, receipt.Detail)
	case e.Detach:
		return Taken, fmt.Sprintf("%s has taken the order. Follow it with: nomad-cuda status %s", t.Node.name(), t.Operands())
	case receipt.Progress == health.OrderUnderWay:
		return "", ""
	case e.Order.Verb == health.VerbDrain:
		return t.judgeDrain()
	case e.Order.Verb == health.VerbResume:
		return t.judgeResume(receipt.At)
	default:
		return Done, fmt.Sprintf("%s: %s", t, receipt.Detail)
	}
}

func (t Target) judgeDrain() (Outcome, string) {
	drained := t.Node.Status == fleet.NodeDrained
	if t.GPU != "" {
		drained = slices.ContainsFunc(t.GPUs(), func(g fleet.GPURecord) bool { return g.Status == health.Drained })
	}
	switch {
	case !drained:
		return Failed, fmt.Sprintf("%s is no longer drained; see nomad-cuda history %s", t, t.Operands())
	case len(t.tasks()) > 0:
		return "", ""
	default:
		return Done, fmt.Sprintf("%s is drained, and runs no task of the cuda driver", t)
	}
}

func (t Target) judgeResume(ordered time.Time) (Outcome, string) {
	node := t.Node
	switch {
	case node.Status == fleet.NodeDrained:
		return Failed, fmt.Sprintf("%s is drained as a whole, and %s", node.name(), node.Next)
	case node.Status == string(health.NodeTripped) && node.FailingSelfCheck:
		return Failed, fmt.Sprintf("%s stays closed: %s", node.name(), node.Description)
	case node.Status == string(health.NodeTripped) && t.GPU == "":
		return "", ""
	}
	var out []fleet.GPURecord
	for _, gpu := range t.GPUs() {
		if t.GPU == "" && !gpu.Since.Equal(ordered) {
			// It has returned, or is out for a reason of its own.
			continue
		}
		busy := len(Target{node, gpu.ID}.tasks()) > 0
		if gpu.Status == health.Quarantined && !gpu.FailingProbes && !busy {
			return "", ""
		}
		if !gpu.InService() {
			out = append(out, gpu)
		}
	}
	switch failing := slices.IndexFunc(out, func(g fleet.GPURecord) bool { return g.FailingProbes || t.GPU != "" && g.Status != health.Quarantined }); {
	case failing >= 0:
		return Failed, fmt.Sprintf("%s stays out of service: %s", Target{node, out[failing].ID}, out[failing].Why)
	case t.GPU != "" && len(out) > 0:
		return Taken, fmt.Sprintf("%s %s", t, out[0].Next)
	case t.GPU != "":
		return Done, fmt.Sprintf("%s is in service", t)
	case node.Nomad != "":
		return Done, fmt.Sprintf("%s is resumed, but %s", t, node.Next)
	default:
		return Done, fmt.Sprintf("%s is open, with %s GPUs in service", t, node.inService())
	}
}
