package jobs

import (
	"testing"

	"github.com/hashicorp/nomad/api"
)

func TestOnlyWhatTheNodeKeptFromRunningIsUnheard(t *testing.T) {
	unreserved := &api.TaskEvent{Type: taskHookFailed, DisplayMessage: "devices: failed to reserve device nvidia/gpu"}
	started, succeeded := &api.TaskEvent{Type: api.TaskStarted}, &api.TaskEvent{Type: api.TaskTerminated}
	failedWith := func(events ...*api.TaskEvent) *api.TaskState { return &api.TaskState{Failed: true, Events: events} }
	for name, tc := range map[string]struct {
		change func(*allocation)
		want   bool
	}{
		"no reservation": {func(*allocation) {}, true},
		"replaced":       {func(a *allocation) { a.NextAllocation = "next" }, false},
		"unlimited":      {func(a *allocation) { a.group().ReschedulePolicy = &api.ReschedulePolicy{Unlimited: new(true)} }, false},
		"everywhere": {func(a *allocation) {
			a.RescheduleTracker = &api.RescheduleTracker{Events: make([]*api.RescheduleEvent, mostReschedules)}
		}, false},
		"the job's own hook": {func(a *allocation) {
			a.TaskStates["work"] = failedWith(&api.TaskEvent{Type: taskHookFailed, DisplayMessage: "template: bad"})
		}, false},
		"started since": {func(a *allocation) { a.TaskStates["work"] = failedWith(unreserved, started) }, false},
		"after the work was done": {func(a *allocation) {
			a.TaskStates = map[string]*api.TaskState{"work": {Events: []*api.TaskEvent{started, succeeded}}, "poststop": failedWith(unreserved)}
		}, false},
	} {
		var alloc allocation
		alloc.Job = &api.Job{TaskGroups: []*api.TaskGroup{api.NewTaskGroup("", 1).AddTask(api.NewTask("work", DriverName))}}
		alloc.ClientStatus, alloc.TaskStates = api.AllocClientStatusFailed, map[string]*api.TaskState{"work": failedWith(unreserved)}
		if tc.change(&alloc); (alloc.unheardFault() != "") != tc.want {
			t.Errorf("%s: got %q", name, alloc.unheardFault())
		}
	}
}
