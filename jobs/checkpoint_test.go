package jobs

import (
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestWhetherACheckpointFollowsItsSolve(t *testing.T) {
	type follows struct{ ifMigrated, otherwise bool }
	always, never, withTheDisk := follows{true, true}, follows{}, follows{ifMigrated: true}
	for dir, want := range map[any]follows{
		nil: withTheDisk, "${NOMAD_ALLOC_DIR}/data/c": withTheDisk, "${NOMAD_TASK_DIR}": withTheDisk, "./local/c": withTheDisk,
		"/shared/${NOMAD_JOB_ID}": always, "volume/c": always, "local/mounted": always,
		"": never, "checkpoints": never, "localdisk": never, "../alloc/tmp": never, "local/../tmp": never, "${meta.dir}/c": never,
	} {
		task := &api.Task{
			// The API gives a block as a list.
			Config:       map[string]any{"solve": []any{map[string]any{"checkpoint_dir": dir}}},
			VolumeMounts: []*api.VolumeMount{{Destination: new("volume")}, {Destination: new("${NOMAD_TASK_DIR}/mounted")}},
		}
		with := func(migrate bool) bool {
			return checkpointFollows(&api.TaskGroup{EphemeralDisk: &api.EphemeralDisk{Migrate: &migrate}}, task)
		}
		if got := (follows{with(true), with(false)}); got != want {
			t.Errorf("checkpoint_dir %v: got %+v, want %+v", dir, got, want)
		}
	}
}
