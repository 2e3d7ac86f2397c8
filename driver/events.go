package driver

import "github.com/nomad-cuda/nomad-cuda/health"

// eventBacklog keeps events for an agent that is not listening yet.
const eventBacklog = 1024

// Event is a line for a task's events in Nomad.
type Event struct {
	Attempt health.Attempt
	health.Notice
}

// Events delivers each event once.
func (d *Driver) Events() <-chan Event { return d.events }

func (d *Driver) announce(attempt health.Attempt, notices []health.Notice) {
	for _, notice := range notices {
		select {
		case d.events <- Event{attempt, notice}:
		default:
			d.log.Warn("the agent is not taking task events", "alloc_id", attempt.Alloc, "event", notice.Message)
		}
	}
}
