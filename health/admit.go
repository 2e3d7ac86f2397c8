package health

import (
	"fmt"
	"slices"
	"time"
)

// admissionPatience outlasts a reset, a probe, and a predecessor's kill timeout.
const admissionPatience = 5 * time.Minute

// admit lets a waiting task start, refuses it, or leaves it waiting.
func (s *step) admit(task *Task) {
	for move := range inOrder(s.Moves) {
		if move.sameTaskAs(task.Attempt) {
			if move.Step != Judging && s.guarded(slices.Concat(move.GPUs, task.GPUs)) {
				task.Phase, task.Failure = Refused, move.Verdict
			}
			return
		}
	}
	for _, earlier := range s.running() {
		if earlier.sameTaskAs(task.Attempt) {
			earlier.supersede()
			return
		}
	}

	if cause := s.unfitFor(task); cause != "" {
		s.beginMove(task.Attempt, Move{Cause: cause, Excused: true})
		return
	}
	if !task.Checked {
		s.do(SelfCheck{Task: task.ID, AllocDir: task.AllocDir})
	}
	if !task.Checked || s.occupiedFor(task) {
		if s.reached(task.Asked.Add(admissionPatience)) {
			s.beginMove(task.Attempt, Move{Cause: fmt.Sprintf("its GPU was not free after %v", admissionPatience), Excused: true})
		}
		return
	}

	for _, other := range s.running() {
		other.HadCompany, task.HadCompany = true, true
	}
	if ending, ok := s.Endings[task.Alloc]; ok && ending.sameTaskAs(task.Attempt) {
		delete(s.Endings, task.Alloc)
	}
	task.Phase, task.Admitted, task.Checked = Running, s.now, false
}

// unfitFor says why a task must go elsewhere, if it must.
func (s *step) unfitFor(task *Task) string {
	if s.Node.Status == NodeTripped || s.Node.Drain.Active() && !task.Poststop {
		return "the node is " + s.Node.Describe()
	}
	for gpu := range s.known(task.GPUs) {
		if s.Surveyed && !gpu.InService() {
			return gpu.ID + " left service before the task started"
		}
	}
	return ""
}

// occupiedFor reports whether something has yet to end before a task can start.
func (s *step) occupiedFor(task *Task) bool {
	for gpu := range s.known(task.GPUs) {
		// Nomad may hand a GPU on while its last holder is still stopping, and
		// how that ends decides whether the GPU is fit.
		if gpu.Probing || gpu.Resetting || s.holderOf(gpu.ID) != nil {
			return true
		}
	}
	return len(task.GPUs) > 0 && !s.Surveyed || s.Node.Count.Step != Counting
}

// mayYetStart reports whether a task that has nowhere else to go should wait for
// its GPUs and its node to return.
func (s *step) mayYetStart(task *Task) bool {
	if task == nil || task.Phase != Waiting || s.Node.Drain.Active() || s.reached(task.Asked.Add(admissionPatience)) {
		return false
	}
	for gpu := range s.known(task.GPUs) {
		if gpu.Status == Retired || gpu.Status == Drained {
			return false
		}
	}
	return true
}
