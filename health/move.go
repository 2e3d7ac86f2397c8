package health

import (
	"fmt"
	"strings"
	"time"
)

// MoveStep is how far a move has come.
type MoveStep string

// Nomad has no call that moves batch work safely. What works is to fail the
// allocation, past its restart policy, and then force a reschedule.
const (
	// Judging decides whether the job is to run again.
	Judging MoveStep = "judging"
	// Failing has Nomad start the task again, so that this can be refused.
	Failing MoveStep = "failing"
	// Replacing waits for the failure to reach the servers, and reschedules.
	Replacing MoveStep = "replacing"
	// Unwatched is for a node that may not follow the allocation. It only
	// refuses further starts, and Nomad's own reschedule does the rest.
	Unwatched MoveStep = "unwatched"
)

// Annotations on the notice of a verdict. Nomad keeps them with the allocation,
// where the next node finds a job's record even without Consul.
const (
	// AnnotationMove holds the number of a move that counts.
	AnnotationMove = "nomad_cuda_move"
	// AnnotationSuspectOn lists the GPUs of a fault that may be the job's.
	AnnotationSuspectOn = "nomad_cuda_suspect_on"
	// AnnotationFilledDisk names the node whose disk the job seems to have filled.
	AnnotationFilledDisk = "nomad_cuda_filled_disk"
	// AnnotationExcused marks a failure that a fault of the GPU or node explains.
	AnnotationExcused = "nomad_cuda_excused"
)

const (
	// lookUpPeriod paces the wait for another node's probe.
	lookUpPeriod = 500 * time.Millisecond
	// firstBackOff doubles with each move, up to 64 times its length.
	firstBackOff     = time.Second
	backOffDoublings = 6
)

// Move ends an allocation on this node and, if it deserves that, has it placed
// again.
type Move struct {
	Attempt
	Step  MoveStep  `json:"step"`
	Began time.Time `json:"began"`
	Cause string    `json:"cause"`

	// Counted is false for a task that never started, or that a drain stopped.
	Counted bool `json:"counted,omitempty"`
	// Excused is set if a fault of the GPU or the node explains the failure.
	Excused bool `json:"excused,omitempty"`
	// Drained is set if a drain stopped the task.
	Drained bool `json:"drained,omitempty"`
	// BackOff is set for a temporary failure, which needs time to pass.
	BackOff bool `json:"back_off,omitempty"`
	// Hopeless is set if the task would fail anywhere.
	Hopeless bool `json:"hopeless,omitempty"`
	// OnlyIfGPUAtFault is set for a task that claims to have finished its work.
	OnlyIfGPUAtFault bool `json:"only_if_gpu_at_fault,omitempty"`

	Facts    JobFacts  `json:"facts,omitzero"`
	LookedUp time.Time `json:"looked_up,omitzero"`

	// These are the outcome of judging.
	Verdict   string    `json:"verdict,omitempty"`
	Force     bool      `json:"force,omitempty"`
	NotBefore time.Time `json:"not_before,omitzero"`
}

// JobFacts is what Nomad and Consul know about an allocation's job. The zero
// value is for a node that may not ask.
type JobFacts struct {
	// Stopped is set if the allocation is no longer wanted.
	Stopped       bool `json:"stopped,omitempty"`
	Restarts      bool `json:"restarts,omitempty"`
	RescheduleOff bool `json:"reschedule_off,omitempty"`
	Poststop      bool `json:"poststop,omitempty"`
	// Moves counts those that led to this allocation.
	Moves int `json:"moves,omitempty"`

	Job JobRef `json:"job,omitzero"`
	// Faults are those of the job and of its sibling dispatches.
	Faults []JobFault `json:"faults,omitempty"`
}

// JobLookedUp answers [LookUpJob].
type JobLookedUp struct {
	Task  string
	Facts JobFacts
}

func (e JobLookedUp) apply(s *step) {
	if move, ok := s.Moves[e.Task]; ok && move.Step == Judging {
		move.Facts, move.LookedUp = e.Facts, s.now
		if incident, ok := s.Incidents[e.Task]; ok {
			incident.Ref = e.Facts.Job
		}
	}
}

// RestartTried answers [RestartTask]. If it failed, Nomad restarts the task
// after its usual delay, and the refusal comes then.
type RestartTried struct{ Task string }

func (e RestartTried) apply(s *step) {
	if move, ok := s.Moves[e.Task]; ok && move.Step == Failing {
		move.Facts.Restarts = false
	}
}

// Rescheduled answers [Reschedule].
type Rescheduled struct {
	Task string
	// Unwatched is set if the allocation's end could not be awaited.
	Unwatched bool
}

func (e Rescheduled) apply(s *step) {
	move, ok := s.Moves[e.Task]
	switch {
	case !ok || move.Step != Replacing:
	case e.Unwatched:
		move.Step = Unwatched
	default:
		delete(s.Moves, e.Task)
		for _, task := range s.Tasks {
			// The allocation is over, so Nomad will not come for a result that is still here.
			if task.Phase == Released && task.sameTaskAs(move.Attempt) {
				task.Superseded = true
			}
		}
	}
}

func (s *step) beginMove(attempt Attempt, move Move) {
	move.Attempt, move.Step, move.Began = attempt, Judging, s.now
	s.Moves[attempt.ID] = &move
}

func (s *step) movingAllocs() map[string]bool {
	moving := make(map[string]bool, len(s.Moves))
	for _, move := range s.Moves {
		moving[move.Alloc] = true
	}
	return moving
}

func (s *step) advanceMoves() {
	dropOldest(s.Moves, func(m *Move) (began time.Time) {
		if m.Step == Replacing || m.Step == Unwatched {
			began = m.Began
		}
		return began
	})
	for move := range inOrder(s.Moves) {
		if s.reached(move.Began.Add(Memory)) {
			delete(s.Moves, move.ID)
			continue
		}
		if move.Step == Judging {
			s.judgeMove(move)
		}
		if move.Step == Failing && s.guarded(move.GPUs) && s.reached(move.NotBefore) {
			s.failAllocation(move)
		}
		if move.Step == Replacing {
			s.do(Reschedule{move.Attempt, move.Force})
		}
	}
}

func (s *step) judgeMove(move *Move) {
	if move.LookedUp.IsZero() && !s.reached(move.Began.Add(FingerprintWindow)) {
		s.do(LookUpJob{move.Attempt})
		return
	}
	facts, blame := move.Facts, s.blame(move)
	// A probe takes its time-out at most, once the GPU is clear. Past that, the
	// job gets the benefit of the doubt.
	patient := !s.reached(move.Began.Add(s.policy.ProbeTimeout + FingerprintWindow))

	if move.OnlyIfGPUAtFault && !facts.Stopped {
		if finding := s.Incidents[move.ID].finding(); finding != GPUAtFault {
			if finding == GPUSound || !patient {
				s.notify(s.Tasks[move.ID], nil, "The task exited 0 and its GPU has not failed a probe, so its result stands")
				delete(s.Moves, move.ID)
			}
			return
		}
	}

	if task, ok := s.Tasks[move.ID]; ok && task.Phase == Waiting && facts.Poststop {
		if task.Poststop = true; s.unfitFor(task) == "" {
			delete(s.Moves, move.ID)
			return
		}
	}

	switch {
	case move.Hopeless:
		s.decide(move, false, "Not retrying, since the input is at fault")
	case facts.Stopped:
		s.decide(move, false, "Not moving, since the allocation has been stopped")
	case facts.RescheduleOff && move.BackOff:
		// Restarts in place are the only tries that this job has.
		s.mayBeLost(move.Attempt, move.Cause)
		delete(s.Moves, move.ID)
	case facts.RescheduleOff && s.mayYetStart(s.Tasks[move.ID]):
		if s.unfitFor(s.Tasks[move.ID]) == "" {
			delete(s.Moves, move.ID)
		}
	case facts.RescheduleOff:
		s.decide(move, false, "Not moving, since the job has rescheduling turned off")
	case blame.proof != "":
		s.decide(move, false, "Not moving, since the job is to blame: "+blame.proof)
	case !move.Counted:
		s.decide(move, true, "Moving elsewhere")
	case facts.Moves >= move.MaxMoves:
		s.decide(move, false, fmt.Sprintf("Not moving, since max_moves (%d) is used up", move.MaxMoves))
	case blame.undecided && patient:
		if s.reached(move.LookedUp.Add(lookUpPeriod)) {
			s.do(LookUpJob{move.Attempt})
		}
	case move.BackOff:
		delay := firstBackOff << min(facts.Moves, backOffDoublings)
		move.NotBefore = move.Began.Add(delay)
		s.decide(move, true, fmt.Sprintf("Trying again in %v (move %d of at most %d)", delay, facts.Moves+1, move.MaxMoves))
	default:
		s.decide(move, true, fmt.Sprintf("Moving elsewhere (move %d of at most %d)", facts.Moves+1, move.MaxMoves))
	}
}

func (s *step) decide(move *Move, force bool, decision string) {
	move.Step, move.Force = Failing, force
	move.Verdict = decision + ". Cause: " + move.Cause
	move.Facts.Faults = nil
	s.journal(move.GPUs, "%s: %s", move.describe(), move.Verdict)
	if !move.Facts.Stopped {
		s.mayBeLost(move.Attempt, move.Verdict)
		s.Endings[move.Alloc].AwaitsRoom = force && move.Drained
	}

	annotations := map[string]string{}
	if force && move.Counted {
		annotations[AnnotationMove] = fmt.Sprint(move.Facts.Moves + 1)
	}
	if move.Excused {
		annotations[AnnotationExcused] = "true"
	}
	if incident, ok := s.Incidents[move.ID]; ok && incident.Kind == FilledDisk {
		annotations[AnnotationFilledDisk] = move.Node
	} else if ok {
		annotations[AnnotationSuspectOn] = strings.Join(move.GPUs, ",")
		// Success elsewhere speaks against a GPU only after a sticky error,
		// and only if it is clear which GPU that was on.
		incident.Following = force && incident.Kind == Sticky && len(move.GPUs) == 1
	}
	if task, ok := s.Tasks[move.ID]; ok {
		task.Failure = move.Verdict
		s.notify(task, annotations, "%s", decision)
	}
}

func (s *step) failAllocation(move *Move) {
	if task, ok := s.Tasks[move.ID]; ok && task.Phase == Held {
		if move.Facts.Restarts && !move.Facts.Stopped && !task.Cancelled && !task.Exit.Unstarted {
			s.do(RestartTask{move.Attempt})
			return
		}
		task.Phase = Released
	}
	move.Step = Replacing
}
