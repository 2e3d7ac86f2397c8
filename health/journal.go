package health

import (
	"cmp"
	"fmt"
	"time"
)

const maxJournal = 64

// Entry is a line of the node's own history. Each GPU has its [Transition]s.
type Entry struct {
	At   time.Time `json:"at"`
	Text string    `json:"text"`
	// GPUs are those that it concerns, if any.
	GPUs []string `json:"gpus,omitempty"`
}

func (s *step) journal(gpus []string, format string, args ...any) {
	s.Journal = appended(s.Journal, Entry{s.now, fmt.Sprintf(format, args...), gpus}, maxJournal)
}

// journalStatus notes a step's net change, whichever rule made it.
func (s *step) journalStatus(was NodeStatus) {
	if s.Node.Status != was {
		s.journal(nil, "the node is %s", cmp.Or(s.Node.describeStatus(), "open"))
	}
}

func (a Attempt) describe() string { return fmt.Sprintf("job %s (allocation %.8s)", a.Job, a.Alloc) }
