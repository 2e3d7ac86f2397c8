package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
)

// TestScenarios plays the transcripts in testdata. Each "scenario" starts a new
// node with the GPUs A and B, which have passed their start-up probes. Under it,
// each line is an event (see [scenario.event]). The output repeats the line and
// shows what changed; + and - mark actions that enter and leave the plan, except
// for one that leaves because the line answered it.
//
// After a change to the rules, run go test ./health -rewrite and read the diff.
func TestScenarios(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			s := newScenario(d.HasArg("allow-reset"))
			for line := range strings.Lines(d.Input) {
				s.play(t, strings.TrimSpace(line))
			}
			return s.out.String()
		})
	})
}

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

type scenario struct {
	policy Policy
	state  State
	plan   Plan
	now    time.Time
	// begun holds each action under way, as it was when it entered the plan.
	begun    map[ActionKey]Action
	eligible bool
	out      strings.Builder
}

func newScenario(allowReset bool) *scenario {
	s := &scenario{policy: DefaultPolicy(), now: epoch, begun: map[ActionKey]Action{}, eligible: true}
	s.policy.AllowReset = allowReset
	for _, event := range []Event{
		Started{}, Surveyed{GPUs: []string{"A", "B"}, Coverage: Complete},
		Probed{"A", 1, ProbePassed, ""}, Probed{"B", 1, ProbePassed, ""},
	} {
		s.step(event)
	}
	return s
}

func (s *scenario) step(event Event) {
	s.state, s.plan = s.policy.Step(s.state, event, s.now)
	if err := s.state.Validate(); err != nil {
		panic(fmt.Sprintf("%#v left a state that would be taken for corrupt: %v", event, err))
	}
	planned := map[ActionKey]Action{}
	for _, action := range s.plan.Actions {
		planned[action.Key()] = action
		if begun, ok := s.begun[action.Key()]; ok {
			planned[action.Key()] = begun
		}
	}
	s.begun = planned
}

// answer takes an action off the list of those under way, as the monitor does.
func answer[A Action](t *testing.T, s *scenario, subjects ...string) A {
	t.Helper()
	for key, action := range s.begun {
		if a, ok := action.(A); ok && (len(subjects) == 0 || subjects[0] == key.Subject) {
			delete(s.begun, key)
			return a
		}
	}
	var none A
	t.Fatalf("no %T %v is under way:\n%s", none, subjects, &s.out)
	return none
}

// words is a line: a verb, then plain arguments and key=value ones.
type words []string

func (w words) value(key string) string {
	for _, word := range w {
		if value, ok := strings.CutPrefix(word, key+"="); ok {
			return value
		}
	}
	return ""
}

func (w words) has(flag string) bool { return slices.Contains(w, flag) }

func (w words) number(key string) int { n, _ := strconv.Atoi(w.value(key)); return n }

func (w words) list(key string) []string {
	return strings.FieldsFunc(w.value(key), func(r rune) bool { return r == ',' })
}

func (s *scenario) play(t *testing.T, line string) {
	fmt.Fprintln(&s.out, ">", line)
	before, w := s.facts(), words(strings.Fields(line))
	begun := maps.Clone(s.begun)
	feed := func(event Event) {
		maps.DeleteFunc(begun, func(key ActionKey, _ Action) bool { return s.begun[key] == nil })
		s.step(event)
	}
	if w[0] == "wait" {
		d, err := time.ParseDuration(w[1])
		if err != nil {
			t.Fatal(err)
		}
		// Time passes only as the rules ask, so a missing wake-up shows.
		end := s.now.Add(d)
		for !s.plan.WakeAt.IsZero() && !s.plan.WakeAt.After(end) {
			s.now = s.plan.WakeAt
			s.step(Tick{})
		}
		s.now = end
	} else {
		s.event(t, w, feed)
	}

	var changes []string
	for subject, fact := range s.facts() {
		if before[subject] != fact {
			changes = append(changes, subject+": "+fact)
		}
	}
	slices.Sort(changes)
	changes = slices.Concat(changes, missingFrom(begun, s.begun, "+ "), missingFrom(s.begun, begun, "- "))
	for _, change := range changes {
		fmt.Fprintln(&s.out, "   ", strings.ReplaceAll(change, "2030-01-01T", ""))
	}
}

func missingFrom(base, other map[ActionKey]Action, mark string) (lines []string) {
	for key, action := range other {
		if base[key] != nil || key.Kind == "read-node" || key.Kind == "find-unheard" {
			continue
		}
		line := strings.TrimSpace(mark + key.Kind + " " + key.Subject)
		if reschedule, ok := action.(Reschedule); ok && reschedule.Force {
			line += ", forced"
		}
		if publish, ok := action.(PublishFault); ok {
			line += ", " + string(publish.Fault.Finding)
		}
		lines = append(lines, line)
	}
	slices.Sort(lines)
	return lines
}

// facts is the state as an operator would see it.
func (s *scenario) facts() map[string]string {
	facts := map[string]string{
		"node":  cmp.Or(s.state.Node.Describe(), "open"),
		"count": fmt.Sprint(s.state.Node.Count.Jobs()),
		"nomad": map[bool]string{true: "eligible", false: "ineligible"}[s.eligible],
	}
	facts["late raise"] = map[bool]string{true: "not expected", false: "may arrive"}[s.state.Fence.LateUntil.IsZero()]
	facts["search"] = map[bool]string{true: "over", false: "on"}[s.state.Unheard.Since.IsZero()]
	for id, gpu := range s.state.GPUs {
		facts["gpu "+id] = cmp.Or(gpu.Describe(), "healthy")
		if gpu.Absent {
			facts["gpu "+id] = "absent"
		}
	}
	for id, task := range s.state.Tasks {
		facts["task "+id] = string(task.Phase)
		if task.Halt {
			facts["task "+id] = "to be halted"
		} else if task.Superseded {
			facts["task "+id] = "to be forgotten"
		}
		for n, notice := range task.Notices {
			facts[fmt.Sprintf("task %s, event %d", id, n+1)] = notice.Message
		}
	}
	for _, loss := range s.state.Losses {
		facts["lost "+loss.Job] = fmt.Sprint(loss.Outcome, ": ", loss.Cause)
	}
	s.addOperatorFacts(facts)
	return facts
}

// event feeds what a line stands for. Some lines are an exchange of several.
func (s *scenario) event(t *testing.T, w words, feed func(Event)) {
	verb, subject := w[0], ""
	if len(w) > 1 {
		subject = w[1]
	}
	fault := Fault{FaultKind(w.value("kind")), cmp.Or(w.value("reason"), w.value("kind")+" fault")}
	switch verb {
	case "start":
		alloc := cmp.Or(w.value("alloc"), subject)
		feed(TaskStarting{Attempt{
			ID: subject, Job: cmp.Or(w.value("job"), alloc), Alloc: alloc, Name: "work", Node: "here",
			GPUs: w.list("gpus"), MaxMoves: DefaultMaxMoves, TemporaryCodes: []int{75}, Solver: w.has("solver"),
		}})
		if s.begun[SelfCheck{Task: subject}.Key()] != nil {
			feed(SelfChecked{Task: answer[SelfCheck](t, s, subject).Task, Problem: w.value("problem"), Free: 100})
		}
	case "exit":
		feed(TaskExited{subject, Exit{
			Code: w.number("code"), Signal: w.number("signal"), Interrupted: w.has("interrupted"), CUDA: CUDAUse(w.value("cuda")),
			KilledStragglers: w.has("stragglers"), Cause: Cause(w.value("cause")), Detail: w.value("detail"),
		}})
	case "fail":
		s.event(t, words{"start", subject, "job=" + w.value("job")}, feed)
		s.event(t, words{"exit", subject, "code=" + cmp.Or(w.value("code"), "1")}, feed)
		s.event(t, words{"inspected", subject}, feed)
	case "inspected":
		held := map[string]string{}
		for _, gpu := range w.list("held") {
			held[gpu] = "memory is held by no live task"
		}
		problem := w.value("problem")
		feed(SelfChecked{Task: answer[SelfCheck](t, s, subject).Task, Problem: problem, Full: problem != "", Own: uint64(w.number("own"))})
		if s.begun[Inspect{Task: subject}.Key()] != nil {
			feed(Inspected{answer[Inspect](t, s, subject).Task, held})
		}
	case "cancel":
		feed(TaskCancelled{subject})
	case "prints":
		feed(TaskFaulted{subject, fault})
	case "busy":
		feed(GPUBusy{subject, s.now.Add(time.Millisecond)})
	case "fault":
		age, _ := time.ParseDuration(w.value("ago"))
		feed(Faulted{subject, fault, s.now.Add(-age)})
	case "poll":
		polled := Polled{GPU: subject, Warnings: w.list("warning"), UncorrectedECC: uint64(w.number("ecc")), Partial: w.has("partial")}
		if fault.Kind != "" {
			polled.Faults = []Fault{fault}
		}
		feed(polled)
	case "survey":
		feed(Surveyed{w.list("gpus"), Coverage(subject), "NVML trouble"})
	case "probe":
		feed(Probed{subject, answer[Probe](t, s, subject).Generation, ProbeResult(w[2]), "probe detail"})
	case "reset":
		feed(ResetTried{answer[Reset](t, s, subject).GPU, w.value("refusal")})
	case "evicted":
		feed(Evicted{GPU: answer[Evict](t, s, subject).GPU})
	case "drain":
		feed(Drain{subject, w.value("reason")})
	case "resume":
		feed(Resume{subject, w.has("force")})
	case "restart-driver":
		started := Started{}
		for task := range inOrder(s.state.Tasks) {
			started.Supervised = append(started.Supervised, task.Attempt)
		}
		clear(s.begun)
		feed(started)
		feed(Surveyed{GPUs: []string{"A", "B"}, Coverage: Complete})
	default:
		s.clusterEvent(t, verb, subject, w, feed)
	}
}

// clusterEvent is for what Nomad and Consul answer.
func (s *scenario) clusterEvent(t *testing.T, verb, subject string, w words, feed func(Event)) {
	switch verb {
	case "fence", "servers-see":
		if read := answer[ReadNode](t, s); read.After != 0 && verb == "fence" && len(w) == 1 {
			t.Fatalf("the read waits for a change, and there is none:\n%s", &s.out)
		}
		s.eligible = s.eligible && !w.has("ineligible") || w.has("eligible")
		read := NodeRead{Index: 1, Eligible: s.eligible, GPUs: map[string]ShownGPU{}}
		for id := range s.state.GPUs {
			read.GPUs[id] = ShownGPU{Healthy: !w.has("stale"), Description: "quarantined since long ago"}
		}
		if verb == "servers-see" {
			read = s.nodeAsItIs()
		}
		if w.has("drained") {
			read.LastDrain = s.now
		}
		feed(read)
		if s.state.Fence.Step != FenceStill {
			set, done := answer[SetEligibility](t, s), !w.has("forbidden") && !w.has("unanswered")
			if done {
				s.eligible = set.Eligible
			}
			feed(EligibilitySet{Done: done, Forbidden: w.has("forbidden")})
		}
	case "look-up":
		attempt := answer[LookUpJob](t, s, subject).Attempt
		feed(JobLookedUp{subject, s.jobFacts(attempt, w)})
	case "restarted":
		feed(RestartTried{answer[RestartTask](t, s, subject).Attempt.ID})
	case "rescheduled":
		feed(Rescheduled{Task: answer[Reschedule](t, s, subject).Attempt.ID})
	case "published":
		feed(FaultPublished{subject, answer[PublishFault](t, s, subject).Fault.Finding})
	case "followed":
		feed(JobFollowed{answer[FollowJob](t, s, subject).Attempt.ID, w.list("succeeded-on")})
	case "outcome":
		feed(OutcomeKnown{answer[AwaitOutcome](t, s, subject).Attempt, Outcome(w.value("is"))})
	case "reviewed":
		elsewhere := map[string]bool{}
		for _, attempt := range answer[ReviewFailures](t, s).Attempts {
			elsewhere[attempt.ID] = slices.Contains(w.list("elsewhere"), attempt.ID)
		}
		feed(FailuresReviewed{elsewhere})
	case "slot":
		answer[ClaimSlot](t, s)
		feed(SlotClaimed{SlotAnswer(subject)})
	case "self-checked":
		answer[SelfCheck](t, s, "")
		feed(SelfChecked{Problem: w.value("problem")})
	case "override":
		feed(OverrideRead{subject == "node", Override{Failures: new(w.number("failures")), Malformed: w.value("malformed")}})
	case "device-plugin-joins":
		feed(DevicePluginJoined{})
	case "unheard":
		answer[FindUnheard](t, s)
		found := UnheardFound{Pending: w.has("pending")}
		for key, losses := range map[string]*[]Loss{"failed": &found.Failed, "hopeless": &found.Hopeless} {
			for _, id := range w.list(key) {
				*losses = append(*losses, Loss{Attempt: Attempt{ID: id, Job: id, Alloc: id}, Cause: "no reservation"})
			}
		}
		feed(found)
	case "consul-forgot":
		feed(ConsulForgot{})
	default:
		s.operatorEvent(t, verb, subject, w, feed)
	}
}

// jobFacts reads earlier faults as GPU:finding, and a count of culprit siblings.
func (s *scenario) jobFacts(attempt Attempt, w words) JobFacts {
	facts := JobFacts{
		Job: JobRef{ID: attempt.Job, Parent: "queue"}, Moves: w.number("moves"),
		Restarts: w.has("restarts"), RescheduleOff: w.has("reschedule-off"), Stopped: w.has("stopped"), Poststop: w.has("poststop"),
	}
	add := func(fault JobFault) {
		fault.Alloc, fault.At = fmt.Sprint("earlier", len(facts.Faults)), s.now
		facts.Faults = append(facts.Faults, fault)
	}
	for _, earlier := range w.list("earlier") {
		gpu, finding, _ := strings.Cut(earlier, ":")
		add(JobFault{Job: facts.Job, GPUs: []string{gpu}, Finding: Finding(finding)})
	}
	for _, node := range w.list("filled") {
		add(JobFault{Job: facts.Job, FilledDisk: node})
	}
	for n := range 2 * w.number("culprit-siblings") {
		add(JobFault{Job: JobRef{ID: fmt.Sprint("sibling", n/2), Parent: "queue"}, GPUs: []string{fmt.Sprint(n)}, Finding: GPUSound})
	}
	return facts
}

// nodeAsItIs is what the servers show once they have caught up.
func (s *scenario) nodeAsItIs() NodeRead {
	read := NodeRead{Index: 1, Eligible: s.eligible, Driver: s.state.Node.Describe(), GPUs: map[string]ShownGPU{}}
	for id, gpu := range s.state.GPUs {
		read.GPUs[id] = ShownGPU{gpu.InService(), gpu.Describe()}
	}
	return read
}
