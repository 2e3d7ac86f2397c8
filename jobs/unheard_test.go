package jobs

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
)

func TestOnlyWhatTheNodeKeptFromRunningIsUnheard(t *testing.T) {
	unreserved := &api.TaskEvent{Type: taskHookFailed, DisplayMessage: "devices: failed to reserve device nvidia/gpu"}
	started, succeeded := &api.TaskEvent{Type: api.TaskStarted}, &api.TaskEvent{Type: api.TaskTerminated}
	failedWith := func(events ...*api.TaskEvent) *api.TaskState { return &api.TaskState{Failed: true, Events: events} }
	for name, tc := range map[string]struct {
		change func(*allocation)
		want   string
	}{
		"no reservation": {func(*allocation) {}, "moved"},
		"replaced":       {func(a *allocation) { a.NextAllocation = "next" }, ""},
		"unlimited":      {func(a *allocation) { a.group().ReschedulePolicy = &api.ReschedulePolicy{Unlimited: new(true)} }, ""},
		"never taken on": {func(a *allocation) {
			a.TaskStates["work"] = &api.TaskState{}
			a.ClientDescription = `Unable to add allocation due to error: failed creating runner for task "work": plugin is shut down`
		}, "moved"},
		"everywhere": {func(a *allocation) {
			a.RescheduleTracker = &api.RescheduleTracker{Events: make([]*api.RescheduleEvent, mostReschedules)}
		}, "listed"},
		"the job's own hook": {func(a *allocation) {
			a.TaskStates["work"] = failedWith(&api.TaskEvent{Type: taskHookFailed, DisplayMessage: "template: bad"})
		}, ""},
		"started since": {func(a *allocation) { a.TaskStates["work"] = failedWith(unreserved, started) }, ""},
		"after the work was done": {func(a *allocation) {
			a.TaskStates = map[string]*api.TaskState{"work": {Events: []*api.TaskEvent{started, succeeded}}, "poststop": failedWith(unreserved)}
		}, ""},
	} {
		var alloc allocation
		alloc.Job = &api.Job{TaskGroups: []*api.TaskGroup{api.NewTaskGroup("", 1).AddTask(api.NewTask("work", DriverName))}}
		alloc.ClientStatus, alloc.TaskStates = api.AllocClientStatusFailed, map[string]*api.TaskState{"work": failedWith(unreserved)}
		alloc.DesiredStatus = api.AllocDesiredStatusRun
		tc.change(&alloc)
		found := unheardAmong([]*allocation{&alloc}, time.Time{}, time.Time{})
		if got := strings.Repeat("moved", len(found.Failed)) + strings.Repeat("listed", len(found.Hopeless)); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
