package jobs

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Timeline is a job's way across nodes and GPUs, as far as Nomad remembers it.
type Timeline struct {
	Key
	Status string `json:"status"`
	// Allocations and Events are oldest first.
	Allocations []Placement `json:"allocations"`
	Events      []TaskEvent `json:"events"`
}

// Placement is one allocation in a [Timeline].
type Placement struct {
	ID      string    `json:"id"`
	Node    string    `json:"node"`
	GPUs    []string  `json:"gpus,omitempty"`
	Status  string    `json:"status"`
	Created time.Time `json:"created"`
}

// TaskEvent is one of Nomad's events in a [Timeline].
type TaskEvent struct {
	At    time.Time `json:"at"`
	Alloc string    `json:"alloc"`
	Node  string    `json:"node"`
	Task  string    `json:"task"`
	Type  string    `json:"type"`
	Text  string    `json:"text"`
}

// Timeline finds a job by its id, or the start of that. It needs read-job.
func (c *Client) Timeline(ctx context.Context, prefix string) (Timeline, error) {
	job, err := c.findJob(ctx, prefix)
	if err != nil {
		return Timeline{}, err
	}
	timeline := Timeline{Key: Key{job.Namespace, job.ID}, Status: job.Status, Allocations: []Placement{}, Events: []TaskEvent{}}
	stubs, err := c.allocationsOf(ctx, timeline.Key)
	if err != nil {
		return timeline, err
	}
	for _, stub := range stubs {
		// A job's list leaves the devices out.
		alloc, err := c.allocation(ctx, stub.Namespace, stub.ID)
		if errors.Is(err, ErrNotFound) {
			continue
		}
		if err != nil {
			return timeline, err
		}
		placement := Placement{ID: alloc.ID, Node: alloc.NodeName, Status: alloc.ClientStatus, Created: time.Unix(0, alloc.CreateTime)}
		if alloc.ended() && alloc.DesiredTransition.Migrate && !alloc.failed() && !alloc.finished() {
			placement.Status = "drained"
		}
		for _, task := range alloc.group().Tasks {
			placement.GPUs = append(placement.GPUs, alloc.devices(task.Name)...)
			for _, e := range value(alloc.TaskStates[task.Name]).Events {
				timeline.Events = append(timeline.Events, TaskEvent{time.Unix(0, e.Time), alloc.ID, alloc.NodeName, task.Name, e.Type, e.DisplayMessage})
			}
		}
		timeline.Allocations = append(timeline.Allocations, placement)
	}
	slices.SortStableFunc(timeline.Events, func(a, b TaskEvent) int { return a.At.Compare(b.At) })
	return timeline, nil
}

// findJob prefers the job whose whole id is given to those that only begin so.
func (c *Client) findJob(ctx context.Context, prefix string) (*api.JobListStub, error) {
	const shown = 5
	var found []*api.JobListStub
	_, err := c.get(ctx, request{}, fmt.Sprintf("/v1/jobs?per_page=%d&prefix=%s", shown+1, url.QueryEscape(prefix)), &found)
	if err != nil {
		return nil, needsCapability("list-jobs", err)
	}
	if exact := slices.DeleteFunc(slices.Clone(found), func(j *api.JobListStub) bool { return j.ID != prefix }); len(exact) > 0 {
		found = exact
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("no job in this namespace matches %q; Nomad collects one some hours after its end", prefix)
	case 1:
		return found[0], nil
	}
	var names []string
	for _, job := range found {
		names = append(names, fmt.Sprintf("%s (%s)", job.ID, job.Namespace))
	}
	if len(names) > shown {
		names[shown] = "…"
	}
	return nil, fmt.Errorf("%q matches several jobs: %s", prefix, strings.Join(names, ", "))
}
