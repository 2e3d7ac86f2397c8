package jobs

import (
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestWhetherACheckpointFollowsItsSolve(t *testing.T) {
	for _, tc := range []struct {
		dir           any
		migrate, want bool
	}{
		{nil, true, true}, {nil, false, false}, {"", true, false}, {"/shared/checkpoints", false, true},
		{"${NOMAD_ALLOC_DIR}/data/c", false, false}, {"local/c", true, true},
	} {
		// The API gives a block as a list.
		task := &api.Task{Config: map[string]any{"solve": []any{map[string]any{"checkpoint_dir": tc.dir}}}}
		group := &api.TaskGroup{EphemeralDisk: &api.EphemeralDisk{Migrate: &tc.migrate}}
		if got := checkpointFollows(group, task); got != tc.want {
			t.Errorf("checkpoint_dir %v with migrate %v: got %v", tc.dir, tc.migrate, got)
		}
	}
}

func TestWhetherADrainedAllocationHadFinished(t *testing.T) {
	started, killing := &api.TaskEvent{Type: api.TaskStarted}, &api.TaskEvent{Type: api.TaskKilling}
	exit := func(code int) *api.TaskEvent { return &api.TaskEvent{Type: api.TaskTerminated, ExitCode: code} }
	for name, tc := range map[string]struct {
		option string
		events []*api.TaskEvent
		want   bool
	}{
		"never started":                     {"command", []*api.TaskEvent{killing}, false},
		"a command that had ended":          {"command", []*api.TaskEvent{started, exit(0), killing}, true},
		"a command that exits 0 when asked": {"command", []*api.TaskEvent{started, killing, exit(0)}, false},
		"a command that was restarted":      {"command", []*api.TaskEvent{started, exit(0), started, killing}, false},
		"a solve that ended just in time":   {"solve", []*api.TaskEvent{started, killing, exit(0)}, true},
		"a solve that was cancelled":        {"solve", []*api.TaskEvent{started, killing, exit(75)}, false},
	} {
		var alloc allocation
		group := api.NewTaskGroup("", 1).AddTask(api.NewTask("work", DriverName).SetConfig(tc.option, "set"))
		alloc.Job = &api.Job{TaskGroups: []*api.TaskGroup{group}}
		alloc.TaskStates = map[string]*api.TaskState{"work": {Events: tc.events}}
		if got := alloc.finished(); got != tc.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
