package health

import "fmt"

// noteKills tells a task's owner of the ends that its exit code does not explain.
func (s *step) noteKills(task *Task) {
	if task.Exit.OOM {
		s.notify(task, nil, "The kernel killed a process of the task, which had run out of memory")
	}
	if task.Exit.StuckPID == 0 {
		return
	}
	reason := fmt.Sprintf("process %d has outlived SIGKILL, and may be stuck in the GPU driver", task.Exit.StuckPID)
	s.notify(task, nil, "Gave up waiting for the task to end: %s", reason)
	for gpu := range s.known(task.GPUs) {
		gpu.StuckTask = task.ID
		s.takeOut(gpu, Fault{Killed, reason})
		gpu.Outage.Obstacle = "waiting: the process is still there"
	}
}

// keepOutWhileStuck undoes an operator's resume that comes too early.
func (s *step) keepOutWhileStuck(gpu *GPU) {
	if gpu.StuckTask != "" && gpu.InService() {
		s.quarantine(gpu, "a process that has outlived SIGKILL is still there")
	}
}

// StuckTaskGone is the end, at last, of the processes that outlived SIGKILL.
type StuckTaskGone struct{ Task string }

func (e StuckTaskGone) apply(s *step) {
	for gpu := range inOrder(s.GPUs) {
		if gpu.StuckTask == e.Task {
			gpu.StuckTask, gpu.Outage.Obstacle = "", ""
			s.record(gpu, gpu.Status, "the stuck process has ended")
		}
	}
}
