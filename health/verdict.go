package health

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Cause is a task's own account of its failure.
type Cause string

// The causes that change a verdict.
const (
	// Invalid input fails wherever and however often it is tried.
	Invalid Cause = "invalid"
	// OutOfGPUMemory is the job's own problem, unless something else holds it.
	OutOfGPUMemory Cause = "gpu-memory"
	// Temporary is a race that was lost, as for a GPU in exclusive mode.
	Temporary Cause = "temporary"
)

// CUDAUse is what is known of a task's contexts when it ended.
type CUDAUse string

// The zero CUDAUse means that no context was noticed.
const (
	// MayHoldContext means that one was open, or cannot be ruled out.
	MayHoldContext CUDAUse = "may-hold"
	// ReleasedContext means that it had used one, and let go before its stop.
	ReleasedContext CUDAUse = "released"
)

// Exit is how a task ended, once all its processes are gone.
type Exit struct {
	Code   int `json:"code"`
	Signal int `json:"signal,omitempty"`
	// Unstarted is set if its program could not be run at all.
	Unstarted bool `json:"unstarted,omitempty"`
	// Interrupted is set if it was told to stop before it ended.
	Interrupted bool    `json:"interrupted,omitempty"`
	CUDA        CUDAUse `json:"cuda,omitempty"`
	// KilledStragglers is set if processes that outlived the main one had to be
	// killed with a context open.
	KilledStragglers bool  `json:"killed_stragglers,omitempty"`
	Cause            Cause `json:"cause,omitempty"`
	// OOM is set if it failed after the kernel killed a process for its memory.
	OOM bool `json:"oom,omitempty"`
	// StuckPID is a process that has outlived SIGKILL, and is not waited for.
	StuckPID int `json:"stuck_pid,omitempty"`
	// Detail goes with Cause or Unstarted.
	Detail string `json:"detail,omitempty"`
}

// A shell reports a child's fatal signal n as the exit code 128+n.
const (
	shellSignalBase = 128
	lastSignal      = 64
)

// KilledBy is the exit of a process that a signal ended, coded as a shell would.
func KilledBy(signal int) Exit { return Exit{Code: shellSignalBase + signal, Signal: signal} }

// Succeeded reports whether the program exited 0.
func (e Exit) Succeeded() bool { return e.Code == 0 && e.Signal == 0 }

// FatalSignal returns the signal that ended the program, or 0.
func (e Exit) FatalSignal() int {
	if n := e.Code - shellSignalBase; e.Signal == 0 && n > 0 && n <= lastSignal {
		return n
	}
	return e.Signal
}

const (
	// evidenceLag is how long after a failure its Xid may still be on the way.
	evidenceLag = 100 * time.Millisecond
	// inspectionLimit keeps a slow GPU from holding up the verdict.
	inspectionLimit = 3 * time.Second
)

// TaskExited is the end of a task's last process.
type TaskExited struct {
	Task string
	Exit Exit
}

func (e TaskExited) apply(s *step) {
	task, ok := s.Tasks[e.Task]
	if !ok || task.Phase != Running {
		return
	}
	task.Exit, task.Exited, task.Halt = e.Exit, s.now, false
	s.noteKills(task)

	signal := e.Exit.FatalSignal()
	mayHold := e.Exit.CUDA == MayHoldContext || task.SeenOnGPU && e.Exit.CUDA != ReleasedContext
	switch {
	case len(task.GPUs) == 0:
	case signal != 0 && mayHold:
		fault := Fault{Killed, fmt.Sprintf("a process was killed (%s) while it may have held a CUDA context", signalName(signal))}
		s.takeOutRest(task, fault)
		s.afflict(task, fault, s.now)
	case e.Exit.KilledStragglers:
		fault := Fault{Killed, "processes that outlived their task were killed while they held a CUDA context"}
		if s.takeOutRest(task, fault) {
			s.notify(task, nil, "Took %s out of service: %s", nameGPUs(task.GPUs), fault.Reason)
		}
	}

	asked := task.Cancelled || task.Departure.Cause != "" && e.Exit.Interrupted
	if asked && task.Solver && e.Exit.Succeeded() {
		// It exits 0 only with its work done, whatever it was told.
		task.Exit.Interrupted = false
	}
	if e.Exit.Interrupted && !asked && task.Fault.Kind == "" {
		// Neither Nomad nor the rules asked, so even an exit of 0 is unfinished work.
		task.Exit.Cause, task.Exit.Detail = Temporary, "after its supervisor was told to end"
		task.Failure = "the task was stopped from outside Nomad"
	}
	unexplained := (!e.Exit.Succeeded() || e.Exit.Interrupted) && !asked && task.Fault.Kind == "" && e.Exit.Cause != Invalid
	if unexplained {
		task.Phase, task.Inspected = Inspecting, len(task.GPUs) == 0
		return
	}
	s.judge(task)
}

// takeOutRest takes out those of a task's GPUs that no fault already has. It
// reports whether there were any.
func (s *step) takeOutRest(task *Task, fault Fault) (took bool) {
	for gpu := range s.known(task.GPUs) {
		if gpu.Status != Quarantined {
			s.takeOut(gpu, fault)
			took = true
		}
	}
	return took
}

// Inspected answers [Inspect], after a [Polled] for each GPU.
type Inspected struct {
	Task string
	// HeldMemory describes, by GPU, memory that is in use with the task gone.
	HeldMemory map[string]string
}

func (e Inspected) apply(s *step) {
	task, ok := s.Tasks[e.Task]
	if !ok || task.Phase != Inspecting {
		return
	}
	task.Inspected = true
	for gpu := range s.known(task.GPUs) {
		if detail, held := e.HeldMemory[gpu.ID]; held && task.Exit.Cause == OutOfGPUMemory {
			fault := Fault{HeldMemory, "CUDA ran out of memory, and " + detail}
			s.takeOut(gpu, fault)
			s.afflict(task, fault, s.now)
		}
	}
}

func (s *step) inspect(task *Task) {
	settled := task.Inspected && task.Checked && (len(task.GPUs) == 0 || s.reached(task.Exited.Add(evidenceLag)))
	if task.Fault.Kind != "" || settled || s.reached(task.Exited.Add(inspectionLimit)) {
		s.judge(task)
		return
	}
	if !task.Inspected {
		s.do(Inspect{task.ID, task.GPUs})
	}
	if !task.Checked {
		s.do(SelfCheck{Task: task.ID, AllocDir: task.AllocDir, AfterFailure: true})
	}
}

// judge decides what becomes of the job. The GPUs have been dealt with.
func (s *step) judge(task *Task) {
	task.Phase = Held
	switch fault, exit := task.Fault, task.Exit; {
	case task.Cancelled:
		if _, failed := s.Endings[task.Alloc]; !failed && !task.Superseded {
			s.mayBeLost(task.Attempt, "it was stopped")
		}
	case task.Departure.Cause != "" && exit.Interrupted && (fault.Kind == "" || fault.Kind == Killed):
		s.beginMove(task.Attempt, Move{Cause: task.Departure.Cause, Excused: true, Drained: true})
	case fault.Kind != "":
		finished := exit.Succeeded() && !exit.Interrupted
		s.beginMove(task.Attempt, Move{
			Cause: fault.Reason, Counted: true, Excused: true,
			OnlyIfGPUAtFault: finished && fault.Kind.mayBeTheJob(),
		})
		if fault.Kind.mayBeTheJob() {
			s.openIncident(task, fault.Kind)
		}
	case exit.Cause == Invalid:
		s.beginMove(task.Attempt, Move{Cause: exit.Detail, Hopeless: true})
	case exit.Succeeded() && !exit.Interrupted:
		s.nodeSucceeded()
		for gpu := range s.known(task.GPUs) {
			if gpu.InService() && exit.CUDA != "" {
				s.provedItself(gpu)
			}
		}
	default:
		s.judgeFailure(task)
	}
}

// judgeFailure is for a failure that is no fault of a GPU.
func (s *step) judgeFailure(task *Task) {
	switch exit, cause := task.Exit, task.Exit.describe(); {
	case s.Node.Problem != "":
		s.beginMove(task.Attempt, Move{Cause: cause + ", on a node that is " + s.Node.Describe(), Counted: true, Excused: true})
		if task.FilledDisk {
			s.openIncident(task, FilledDisk)
		}
	case exit.Cause == Temporary || exit.Signal == 0 && slices.Contains(task.TemporaryCodes, exit.Code):
		s.beginMove(task.Attempt, Move{Cause: "a temporary failure: " + cause, Counted: true, BackOff: true})
		s.countFailure(task, cause, true)
		for gpu := range s.known(task.GPUs) {
			if exit.Cause == Temporary && gpu.InService() {
				// A GPU that stays unavailable is not merely busy.
				gpu.NextProbe = s.now
			}
		}
	case s.Node.Status == NodeTripped:
		s.beginMove(task.Attempt, Move{Cause: cause + ", on a node that is " + s.Node.Describe(), Counted: true})
	case exit.FatalSignal() != 0 && !exit.crashed():
		s.mayBeLost(task.Attempt, cause)
	default:
		if exit.Cause == OutOfGPUMemory && len(task.GPUs) > 0 {
			s.notify(task, nil, "CUDA ran out of memory. The GPU is sound: the task needs more than it has")
		}
		s.mayBeLost(task.Attempt, cause)
		s.countFailure(task, cause, false)
	}
}

// crashed tells a program's own fatal signal, which a bad library or bad memory
// can cause, from one that was sent to it.
func (e Exit) crashed() bool {
	return slices.Contains([]string{"SIGILL", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV"}, signalName(e.FatalSignal()))
}

func (e Exit) describe() string {
	switch {
	case e.Unstarted:
		return e.Detail
	case e.Signal != 0:
		return strings.TrimSuffix("killed by "+signalName(e.Signal)+", "+e.Detail, ", ")
	case e.Cause == OutOfGPUMemory:
		return fmt.Sprintf("exit code %d, out of GPU memory", e.Code)
	case e.Cause == Temporary:
		return fmt.Sprintf("exit code %d, %s", e.Code, e.Detail)
	default:
		return fmt.Sprintf("exit code %d", e.Code)
	}
}

// signalName names the signals that commonly end a CUDA program on Linux.
func signalName(n int) string {
	names := map[int]string{
		1: "SIGHUP", 2: "SIGINT", 3: "SIGQUIT", 4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS",
		8: "SIGFPE", 9: "SIGKILL", 11: "SIGSEGV", 13: "SIGPIPE", 15: "SIGTERM",
	}
	if name, ok := names[n]; ok {
		return name
	}
	return fmt.Sprintf("signal %d", n)
}
