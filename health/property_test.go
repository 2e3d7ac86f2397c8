package health

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Flags given on the command line replace these.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.steps": "80", "rapid.checks": "25", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var gpuIDs = []string{"A", "B"}

// world throws events at the rules in any order, and keeps its own account of
// what may follow from them.
type world struct {
	*scenario
	t *rapid.T
	// sent holds every event so far, to be sent again.
	sent []Event

	// spoilt marks the GPUs whose running probe began before a fault or an order.
	spoilt map[string]bool
	// passes counts probes that began and passed since a GPU's last setback.
	passes map[string]int
	// weFenced is set while the node's ineligibility is the rules' own doing.
	weFenced bool
	// raiseUnderWay is when a raise was sent that has no answer and may still arrive.
	raiseUnderWay time.Time
}

func TestRulesHoldUnderAnyOrderOfEvents(t *testing.T) {
	returns := 0
	rapid.Check(t, func(t *rapid.T) {
		w := &world{scenario: newScenario(true), t: t, spoilt: map[string]bool{}, passes: map[string]int{}}
		t.Repeat(map[string]func(*rapid.T){
			"evidence":     func(*rapid.T) { w.feed(w.evidence()) },
			"order":        func(*rapid.T) { w.feed(w.order()) },
			"task":         func(*rapid.T) { w.feed(w.taskEvent()) },
			"answer":       func(*rapid.T) { w.answer() },
			"answer again": func(*rapid.T) { w.answer() },
			"probes pass":  func(*rapid.T) { w.passProbes() },
			"duplicate":    func(*rapid.T) { w.duplicate() },
			"restart":      func(*rapid.T) { w.restart() },
			"time":         func(*rapid.T) { w.wait() },
		})
		w.checkFenceComesDown()
		for _, gpu := range w.state.GPUs {
			if slices.ContainsFunc(gpu.History, func(h Transition) bool { return h.From == Quarantined && h.To == Probation }) {
				returns++
			}
		}
	})
	if returns == 0 {
		t.Error("no GPU ever left quarantine, so nothing was shown about how they do")
	}
}

func pick[T any](w *world, from ...T) T { return rapid.SampledFrom(from).Draw(w.t, "") }

func (w *world) evidence() Event {
	gpu, kind := pick(w, gpuIDs...), pick(w, Sticky, Sticky, Sticky, Device, Broken)
	return pick[Event](w,
		Polled{GPU: gpu}, Noted{gpu, "note"}, Faulted{gpu, Fault{kind, "fault"}, w.now},
		Polled{GPU: gpu, Faults: []Fault{{Device, "condition"}}},
		Resume{gpu, false}, Resume{gpu, true}, Drain{GPU: gpu},
		SelfChecked{Problem: "full"}, ConsulForgot{},
	)
}

// order has an id that may have been used, as when Consul lists one again.
func (w *world) order() Event {
	if pick(w, false, false, false, true) {
		return NomadNodeSeen{NomadNode{Draining: pick(w, false, true), Deadline: w.now.Add(time.Minute), LastDrain: pick(w, epoch, w.now)}}
	}
	return Order{
		ID: fmt.Sprint(rapid.IntRange(0, 40).Draw(w.t, "order")), Verb: pick(w, VerbDrain, VerbResume, VerbResume, VerbProbe, VerbReset),
		GPU: pick(w, "", "A", "B"), Force: pick(w, false, false, true), Deadline: pick(w, w.now, time.Time{}),
	}
}

func (w *world) taskEvent() Event {
	n := rapid.IntRange(0, 5).Draw(w.t, "task")
	id := fmt.Sprint("t", n)
	exit := pick(w, Exit{}, Exit{Code: 1}, Exit{Code: 75}, Exit{Code: 75, Interrupted: true}, Exit{Signal: 9, CUDA: MayHoldContext}, Exit{Code: 1, Cause: OutOfGPUMemory})
	return pick[Event](w,
		TaskStarting{Attempt{ID: id, Job: id, Alloc: fmt.Sprint(n % 5), GPUs: gpuIDs[n%2 : 1+n%2], MaxMoves: 2, Solver: n < 3, TemporaryCodes: []int{75}}},
		TaskExited{id, exit}, TaskFaulted{id, Fault{Sticky, "output"}}, TaskCancelled{id}, TaskForgotten{id},
	)
}

// answer finishes some action that is under way.
func (w *world) answer() {
	keys := slices.SortedFunc(maps.Keys(w.begun), func(a, b ActionKey) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	if len(keys) == 0 {
		return
	}
	key := pick(w, keys...)
	action := w.begun[key]
	delete(w.begun, key)
	switch a := action.(type) {
	case Probe:
		w.probed(a, pick(w, ProbePassed, ProbePassed, ProbeFailed, ProbeBusy, ProbeMemoryHeld))
	case Reset:
		w.feed(ResetTried{GPU: a.GPU})
	case ClearReset:
		w.feed(ResetCleared{GPU: a.GPU})
	case Inspect:
		w.feed(Inspected{Task: a.Task})
	case SelfCheck:
		w.feed(SelfChecked{Task: a.Task})
	case LookUpJob:
		sound := JobFault{Job: JobRef{ID: a.Attempt.Job}, At: w.now, Finding: GPUSound}
		x, y := sound, sound
		x.Alloc, x.GPUs, y.Alloc, y.GPUs = "x", []string{"X"}, "y", []string{"Y"}
		w.feed(JobLookedUp{a.Attempt.ID, JobFacts{Job: sound.Job, Restarts: true, Faults: pick(w, nil, []JobFault{x}, []JobFault{x, y})}})
	case LookUpPolicies:
		w.feed(PoliciesLookedUp{a.Attempt.ID, Policies{Kind: pick(w, Batch, Service)}})
	case ReplaceService:
		w.feed(ServiceReplaced{a.Attempt.ID, pick(w, false, true)})
	case RescueDrained:
		w.feed(DrainRescued{})
	case RestartTask:
		w.feed(RestartTried{a.Attempt.ID})
	case Reschedule:
		w.feed(Rescheduled{Task: a.Attempt.ID})
	case FollowJob:
		w.feed(JobFollowed{a.Attempt.ID, []string{"X"}})
	case ReviewFailures:
		w.feed(FailuresReviewed{})
	case ClaimSlot:
		w.feed(SlotClaimed{pick(w, SlotGranted, SlotDenied, SlotUnanswered)})
	case ReadNode:
		w.readNode()
	case SetEligibility:
		w.setEligibility(a)
	default:
		w.feed(Tick{})
	}
}

func (w *world) probed(probe Probe, result ProbeResult) {
	switch {
	case result == ProbePassed && !w.spoilt[probe.GPU]:
		w.passes[probe.GPU]++
	case result == ProbeFailed && w.state.GPUs[probe.GPU].OrderedIn < probe.Generation:
		w.passes[probe.GPU] = 0
	}
	before, late := *w.state.GPUs[probe.GPU], w.spoilt[probe.GPU]
	w.feed(Probed{GPU: probe.GPU, Generation: probe.Generation, Result: result})

	after := w.state.GPUs[probe.GPU]
	if late && (after.InService() && !before.InService() || before.Status == Drained && !before.WithNode && after.Status != Drained) {
		w.t.Fatalf("a late probe took %s from %s to %s", probe.GPU, before.Status, after.Status)
	}
	if before.OrderedIn > probe.Generation && after.Status != before.Status {
		w.t.Fatalf("a probe from before an order took %s from %s to %s", probe.GPU, before.Status, after.Status)
	}
}

// passProbes makes recoveries common enough to matter.
func (w *world) passProbes() {
	for range 3 {
		for _, gpu := range gpuIDs {
			if probe, ok := w.begun[Probe{GPU: gpu}.Key()].(Probe); ok {
				delete(w.begun, probe.Key())
				w.probed(probe, ProbePassed)
			}
		}
		w.wait()
	}
}

func (w *world) wait() {
	w.now = w.now.Add(pick(w, 100*time.Millisecond, 8*time.Second, time.Minute, 25*time.Hour))
	if w.now.Sub(w.raiseUnderWay) >= lateRaiseWindow {
		w.raiseArrives()
	}
	w.feed(Tick{})
}

// duplicate repeats evidence, a task's event or a probe's result.
func (w *world) duplicate() {
	if len(w.sent) > 0 {
		w.feed(pick(w, w.sent...))
	}
}

func (w *world) restart() {
	stored := w.state
	w.state = State{}
	if err := json.Unmarshal([]byte(encode(stored)), &w.state); err != nil {
		w.t.Fatal(err)
	}
	if stored.Fence.Step == FenceRaising {
		w.raiseUnderWay = w.now
	}
	clear(w.begun)
	started := Started{}
	for task := range inOrder(w.state.Tasks) {
		if task.Phase != Waiting && task.Phase != Refused {
			started.Supervised = append(started.Supervised, task.Attempt)
		}
	}
	w.feed(started)
	w.feed(Surveyed{GPUs: gpuIDs, Coverage: Complete})
}

func encode(v any) string {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// setbacks lists the GPUs against which an event is a new fault or an order.
func (w *world) setbacks(event Event) []string {
	running := func(id string) []string {
		if task := w.state.Tasks[id]; task != nil && task.Phase == Running {
			return task.GPUs
		}
		return nil
	}
	switch e := event.(type) {
	case Faulted:
		return []string{e.GPU}
	case Drain:
		return []string{e.GPU}
	case Resume:
		if !w.state.GPUs[e.GPU].InService() {
			return []string{e.GPU}
		}
	case Polled:
		if len(e.Faults) > 0 && len(w.state.GPUs[e.GPU].Conditions) == 0 {
			return []string{e.GPU}
		}
	case TaskFaulted:
		return running(e.Task)
	case TaskExited:
		if e.Exit.Signal != 0 {
			return running(e.Task)
		}
	}
	return nil
}

func (w *world) feed(event Event) {
	for _, gpu := range w.setbacks(event) {
		w.spoilt[gpu], w.passes[gpu] = true, 0
	}
	switch event.(type) {
	case Faulted, Polled, Probed, Order, Drain, Resume, TaskStarting, TaskExited, TaskFaulted, TaskCancelled, JobFollowed:
		w.sent = append(w.sent, event)
	}

	before, begun := w.state, maps.Clone(w.begun)
	snapshot := encode(before)
	w.step(event)
	if encode(before) != snapshot {
		w.t.Fatalf("%T changed the state that it was given", event)
	}
	if again, plan := w.policy.Step(w.state, Tick{}, w.now); encode(again) != encode(w.state) || encode(plan.Actions) != encode(w.plan.Actions) {
		w.t.Fatalf("the rules had not settled after %#v:\n%s\n%s", event, encode(w.state), encode(again))
	}
	for key := range w.begun {
		if key.Kind == "probe" && begun[key] == nil {
			w.spoilt[key.Subject] = false
		}
	}
	w.checkGPUs(event, before)
	w.checkTasks(before)
}

func (w *world) checkGPUs(event Event, before State) {
	for id, gpu := range w.state.GPUs {
		was := before.GPUs[id]
		order, resumed := event.(Resume)
		if o, ok := event.(Order); ok && o.Verb == VerbResume {
			order, resumed = Resume{o.GPU, o.Force}, true
		}
		resumed = resumed && (order.GPU == id || order.GPU == "" && was.WithNode)
		// A fault takes such a GPU from one way of being out to another.
		requarantined := was.WithNode && gpu.Status == Quarantined
		needed := w.policy.Probes
		if gpu.Outage.Excused && !gpu.Outage.Unexcused {
			needed = 1
		}
		switch {
		case (was.Status == Retired || was.Status == Drained) && gpu.Status != Retired && gpu.Status != Drained && !resumed && !requarantined:
			w.t.Fatalf("%s left %s on %#v", id, was.Status, event)
		case !was.InService() && gpu.InService() && (!resumed || !order.Force) && w.passes[id] < needed:
			w.t.Fatalf("%s left %s after %d passed probes, on %#v", id, was.Status, w.passes[id], event)
		case gpu.InService() && w.state.Node.Drain.Active() && w.state.Surveyed:
			w.t.Fatalf("%s is in service on a drained node, after %#v", id, event)
		case !gpu.Probing && !gpu.Resetting && gpu.Demand.Order != "" && w.begun[ClearReset{id}.Key()] == nil && len(w.state.Tasks) == 0 && w.state.Surveyed:
			w.t.Fatalf("nothing is done about %+v", gpu.Demand)
		case len(gpu.History) > maxHistory:
			w.t.Fatalf("%s has %d lines of history", id, len(gpu.History))
		}
	}
}

func (w *world) checkTasks(before State) {
	for id, task := range w.state.Tasks {
		gpu := w.state.GPUs[task.GPUs[0]]
		entered := before.Tasks[id] == nil || before.Tasks[id].Phase != task.Phase
		unguarded := gpu.Outage.Unseen && !w.state.Fence.Closed && w.now.Sub(gpu.Outage.Began) < FingerprintWindow
		// A reset waits for a refusal, and so begins in the same step.
		unguarded = unguarded && (!gpu.Resetting || !gpu.Outage.Began.Equal(w.now))
		switch {
		case task.Phase == Running && (gpu.Probing || gpu.Resetting):
			w.t.Fatalf("%s is probed or reset beside %s", gpu.ID, id)
		case task.Phase == Running && entered && (!gpu.InService() || w.state.Node.Closed()):
			w.t.Fatalf("%s started on a GPU that is %s, with the node %q", id, gpu.Status, w.state.Node.Status)
		case (task.Phase == Released || task.Phase == Refused) && entered && unguarded:
			w.t.Fatalf("%s freed %s while the servers could still schedule it", id, gpu.ID)
		}
	}
}

func TestWorkThatWaitsOnNomadIsBounded(t *testing.T) {
	s := newScenario(false)
	for n := range maxPending + 10 {
		s.now = s.now.Add(time.Second)
		s.step(TaskRejected{Attempt: Attempt{ID: fmt.Sprint(n), Alloc: fmt.Sprint(n)}})
	}
	if len(s.state.Endings) != maxPending || s.state.Endings["9"] != nil || s.state.Endings["10"] == nil {
		t.Errorf("%d allocations are being followed, want the latest %d", len(s.state.Endings), maxPending)
	}
}
