//go:build e2e

package e2e

import (
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
)

// jobOption changes a job of one task, which starts as batch work on one GPU
// under Nomad's default restart and reschedule policies.
type jobOption func(*api.Job, *api.TaskGroup, *api.Task)

func noGPU(_ *api.Job, _ *api.TaskGroup, task *api.Task) { task.Resources.Devices = nil }

func asService(job *api.Job, group *api.TaskGroup, _ *api.Task) {
	job.Type = new(api.JobTypeService)
	// A deployment would hold back the replacement of an allocation.
	group.Update = &api.UpdateStrategy{MaxParallel: new(0)}
}

func noRestarts(_ *api.Job, group *api.TaskGroup, _ *api.Task) {
	group.RestartPolicy = &api.RestartPolicy{Attempts: new(0), Mode: new("fail")}
}

func noReschedule(_ *api.Job, group *api.TaskGroup, _ *api.Task) {
	group.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)}
}

// keepingData has an allocation's data follow it to its replacement.
func keepingData(_ *api.Job, group *api.TaskGroup, _ *api.Task) {
	group.EphemeralDisk.Sticky, group.EphemeralDisk.Migrate = new(true), new(true)
}

func count(n int) jobOption {
	return func(_ *api.Job, group *api.TaskGroup, _ *api.Task) { group.Count = &n }
}

func withConfig(key string, value any) jobOption {
	return func(_ *api.Job, _ *api.TaskGroup, task *api.Task) { task.Config[key] = value }
}

func withTask(change func(*api.Task)) jobOption {
	return func(_ *api.Job, _ *api.TaskGroup, task *api.Task) { change(task) }
}

func withFile(path, text string) jobOption {
	return withTask(func(task *api.Task) {
		task.Templates = append(task.Templates, &api.Template{DestPath: &path, EmbeddedTmpl: &text})
	})
}

func withEnv(name, value string) jobOption {
	return withTask(func(task *api.Task) { task.Env = map[string]string{name: value} })
}

func killTimeout(d time.Duration) jobOption {
	return withTask(func(task *api.Task) { task.KillTimeout = &d })
}

func asUser(name string) jobOption { return withTask(func(task *api.Task) { task.User = name }) }

func onNode(node *lab.Node) jobOption {
	return func(job *api.Job, _ *api.TaskGroup, _ *api.Task) {
		job.Constrain(api.NewConstraint("${node.unique.id}", "=", node.ID))
	}
}

func preferring(node *lab.Node) jobOption {
	return func(job *api.Job, _ *api.TaskGroup, _ *api.Task) {
		job.AddAffinity(api.NewAffinity("${node.unique.id}", "=", node.ID, 100))
	}
}

var viaRawExec = withTask(func(task *api.Task) { task.Driver = "raw_exec" })
