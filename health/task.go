package health

import (
	"fmt"
	"slices"
	"time"
)

// Attempt is one start of a task.
type Attempt struct {
	// ID is Nomad's task id, which is new for each start.
	ID        string   `json:"id"`
	Namespace string   `json:"namespace"`
	Job       string   `json:"job"`
	Alloc     string   `json:"alloc"`
	Name      string   `json:"name"`
	GPUs      []string `json:"gpus,omitempty"`
	MaxMoves  int      `json:"max_moves"`
	// Solver is set for the built-in solver, which resumes from a checkpoint.
	Solver bool `json:"solver,omitempty"`
	// TemporaryCodes are the exit codes that mean "try again".
	TemporaryCodes []int `json:"temporary_codes,omitempty"`
	// Node is the node's name, and AllocDir the allocation's directory on it.
	Node     string `json:"node"`
	AllocDir string `json:"alloc_dir"`
}

func (a Attempt) sameTaskAs(b Attempt) bool { return a.Alloc == b.Alloc && a.Name == b.Name }

// Phase is how far an attempt has come. It is also what the driver is to do.
type Phase string

// An attempt ends Refused, or goes on from Running to Released.
const (
	// Waiting is before the start, until the GPUs are known to be fit and free.
	Waiting Phase = "waiting"
	// Refused tells the driver to fail the start.
	Refused Phase = "refused"
	// Running tells the driver to start it.
	Running Phase = "running"
	// Inspecting is after a failure, until its GPUs and the node have been
	// looked at.
	Inspecting Phase = "inspecting"
	// Held is after the verdict, while Nomad must still think that it runs.
	Held Phase = "held"
	// Released tells the driver to report the exit.
	Released Phase = "released"
)

const (
	maxNotices = 8
	// outputGrace lets a program that printed a fault end by itself, since its
	// exit code bears on the verdict.
	outputGrace = time.Second
)

// Task is the record of an attempt.
type Task struct {
	Attempt
	Phase    Phase     `json:"phase"`
	Asked    time.Time `json:"asked,omitzero"`
	Admitted time.Time `json:"admitted,omitzero"`

	// Checked is set once the node has checked itself for the current phase.
	Checked     bool   `json:"checked,omitempty"`
	FreeAtStart uint64 `json:"free_at_start,omitempty"`
	HadCompany  bool   `json:"had_company,omitempty"`
	// FilledDisk is set if it is the likely cause of a failed self-check.
	FilledDisk bool `json:"filled_disk,omitempty"`

	// Poststop is set once it is known to follow its allocation's work, and so may
	// start on a drained node.
	Poststop bool `json:"poststop,omitempty"`

	// Cancelled is set once Nomad has asked for a stop.
	Cancelled bool `json:"cancelled,omitempty"`
	// Superseded is set if Nomad lost track of the attempt and went on without it.
	Superseded bool `json:"superseded,omitempty"`
	// SeenOnGPU is set once the NVIDIA driver has shown a process on its GPUs.
	SeenOnGPU bool `json:"seen_on_gpu,omitempty"`

	// Fault is the weightiest that befell it. HaltAt is when that stops it.
	Fault  Fault     `json:"fault,omitzero"`
	HaltAt time.Time `json:"halt_at,omitzero"`
	// Halt tells the driver to stop all its processes.
	Halt      bool      `json:"halt,omitempty"`
	Departure Departure `json:"departure,omitzero"`

	Exit   Exit      `json:"exit,omitzero"`
	Exited time.Time `json:"exited,omitzero"`
	// Inspected is set once its GPUs have been read after a failure.
	Inspected bool `json:"inspected,omitempty"`

	// Failure is the error for Nomad, with a refusal or beside the exit.
	Failure string `json:"failure,omitempty"`
	// Notices are for the task's events. Later ones are only ever appended.
	Notices []Notice `json:"notices,omitempty"`
}

// supersede ends a task of which Nomad has lost track.
func (t *Task) supersede() { t.Superseded, t.Cancelled, t.Halt = true, true, true }

// Notice tells a task's owner what is happening to it.
type Notice struct {
	At          time.Time         `json:"at"`
	Message     string            `json:"message"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func (s *step) notify(task *Task, annotations map[string]string, format string, args ...any) {
	if task != nil && len(task.Notices) < maxNotices {
		task.Notices = appended(task.Notices, Notice{s.now, fmt.Sprintf(format, args...), annotations}, maxNotices)
	}
}

// TaskStarting is Nomad asking for a start.
type TaskStarting struct{ Attempt Attempt }

func (e TaskStarting) apply(s *step) {
	if _, ok := s.Tasks[e.Attempt.ID]; !ok {
		s.Tasks[e.Attempt.ID] = &Task{Attempt: e.Attempt, Phase: Waiting, Asked: s.now}
	}
}

// TaskCancelled is Nomad asking for a stop.
type TaskCancelled struct{ Task string }

func (e TaskCancelled) apply(s *step) {
	if task, ok := s.Tasks[e.Task]; ok {
		task.Cancelled = true
	}
}

// TaskForgotten is the end of an attempt's record.
type TaskForgotten struct{ Task string }

func (e TaskForgotten) apply(s *step) { delete(s.Tasks, e.Task) }

// GPUBusy is the NVIDIA driver showing a process on a GPU.
type GPUBusy struct {
	GPU string
	At  time.Time
}

func (e GPUBusy) apply(s *step) {
	if task := s.holderOf(e.GPU); task != nil && e.At.After(task.Admitted) {
		task.SeenOnGPU = true
	}
}

// TaskFaulted is a task itself reporting a fault. It does not say which of its
// GPUs failed.
type TaskFaulted struct {
	Task  string
	Fault Fault
}

func (e TaskFaulted) apply(s *step) {
	task, ok := s.Tasks[e.Task]
	if !ok || task.Phase != Running || len(task.GPUs) == 0 {
		return
	}
	for gpu := range s.known(task.GPUs) {
		s.takeOut(gpu, e.Fault)
	}
	s.afflict(task, e.Fault, s.now.Add(outputGrace))
}

// afflict marks a task as unable to go on where it is.
func (s *step) afflict(task *Task, fault Fault, haltAt time.Time) {
	if task.HaltAt.IsZero() || haltAt.Before(task.HaltAt) {
		task.HaltAt = haltAt
	}
	if task.Fault.Kind == "" {
		var out []string
		for gpu := range s.known(task.GPUs) {
			if !gpu.InService() {
				out = append(out, gpu.ID)
			}
		}
		s.notify(task, nil, "Took %s out of service: %s", nameGPUs(out), fault.Reason)
	}
	if task.Fault.Kind == "" || task.Fault.Kind.mayBeTheJob() && !fault.Kind.mayBeTheJob() {
		task.Fault = fault
	}
}

// holderOf returns the task that is using a GPU or has yet to be judged for it.
func (s *step) holderOf(gpu string) *Task {
	for task := range inOrder(s.Tasks) {
		if (task.Phase == Running || task.Phase == Inspecting) && slices.Contains(task.GPUs, gpu) {
			return task
		}
	}
	return nil
}

// idle reports whether a probe may begin. It gives way to a task about to start,
// except for the first: after a boot, only a first use of CUDA makes the device
// files that a confined task needs.
func (s *step) idle(gpu *GPU) bool {
	for _, task := range s.Tasks {
		if task.Phase == Waiting && s.Probed && gpu.InService() && slices.Contains(task.GPUs, gpu.ID) {
			return false
		}
	}
	return s.holderOf(gpu.ID) == nil && gpu.StuckTask == ""
}

func (s *step) advanceTasks() {
	for task := range inOrder(s.Tasks) {
		switch task.Phase {
		case Waiting:
			s.admit(task)
		case Running:
			task.Halt = task.Superseded || task.Fault.Kind != "" && s.reached(task.HaltAt)
			s.advanceDeparture(task)
		case Inspecting:
			s.inspect(task)
		case Held:
			_, moving := s.Moves[task.ID]
			if (!moving || task.Cancelled) && s.guarded(task.GPUs) {
				task.Phase = Released
			}
		case Refused, Released:
		}
	}
}
