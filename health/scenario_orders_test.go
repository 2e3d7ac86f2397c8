package health

import (
	"cmp"
	"fmt"
	"testing"
	"time"
)

func (w words) time(key string, now time.Time) (t time.Time) {
	if d, err := time.ParseDuration(w.value(key)); err == nil {
		t = now.Add(d)
	}
	return t
}

// operatorEvent is for orders, and for what Nomad says about drains. An order is
// "order ID VERB".
func (s *scenario) operatorEvent(t *testing.T, verb, subject string, w words, feed func(Event)) {
	switch verb {
	case "order":
		feed(OrdersRead{[]Order{{
			ID: subject, Verb: Verb(w[2]), GPU: w.value("gpu"), Reason: w.value("reason"), Force: w.has("force"),
			Deadline: w.time("deadline", s.now), Expires: w.time("expires", s.now), Given: w.time("given", s.now),
		}}})
	case "policies":
		answer[LookUpPolicies](t, s, subject)
		kind := cmp.Or(JobKind(w.value("kind")), Batch)
		feed(PoliciesLookedUp{subject, Policies{Kind: kind, RescheduleOff: w.has("reschedule-off"), KillTimeout: 5 * time.Second, Resumes: w.has("resumes"), Poststop: w.has("poststop")}})
	case "cleared":
		feed(ResetCleared{answer[ClearReset](t, s, subject).GPU, w.value("obstacle")})
	case "replaced":
		feed(ServiceReplaced{answer[ReplaceService](t, s, subject).Attempt.ID, w.has("forbidden")})
	case "nomad":
		node := NomadNode{Draining: w.has("draining"), Deadline: w.time("deadline", s.now), LastDrain: s.state.Nomad.LastDrain}
		if w.has("new-drain") {
			node.LastDrain = s.now
		}
		feed(NomadNodeSeen{node})
	case "rescued":
		answer[RescueDrained](t, s)
		var rescued DrainRescued
		for _, id := range w.list("safe") {
			rescued.Safe = append(rescued.Safe, Attempt{ID: id, Job: id, Alloc: id})
		}
		for _, id := range w.list("lost") {
			rescued.Lost = append(rescued.Lost, Loss{Attempt: Attempt{ID: id, Job: id, Alloc: id}, Cause: "drained"})
		}
		feed(rescued)
	default:
		t.Fatalf("unknown event %q", verb)
	}
}

func (s *scenario) addOperatorFacts(facts map[string]string) {
	for _, receipt := range s.state.Orders.Receipts {
		facts["order "+receipt.Order] = fmt.Sprintf("%s %q", receipt.Progress, receipt.Detail)
	}
	for id, task := range s.state.Tasks {
		if d := task.Departure; d.LookedUp && task.Phase == Running {
			facts["task "+id] = "running; " + task.Next()
		}
	}
}
