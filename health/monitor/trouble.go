package monitor

import (
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"
)

// troubleLog says when something starts to fail and when it works again,
// however often it is tried between.
type troubleLog struct {
	log  hclog.Logger
	last sync.Map
}

// changed reports whether a subject's state differs from the one given last.
func (t *troubleLog) changed(subject, state string) bool {
	last, known := t.last.Swap(subject, state)
	return known && last != state || !known && state != ""
}

// note reports whether err is an error.
func (t *troubleLog) note(work string, err error) bool {
	switch {
	case err != nil && t.changed(work, "failing"):
		t.log.Warn("carrying on without work that failed", "work", work, "error", err)
	case err == nil && t.changed(work, ""):
		t.log.Info("work that had failed succeeds again", "work", work)
	}
	return err != nil
}

// Failing says, for each kind of work that the monitor has tried, whether its last
// try failed. The kinds are a fixed set, named as in the agent's log. A capability
// that the Nomad token was found to lack is among them, as "lacks" and its name.
func (m *Monitor) Failing() map[string]bool {
	failing := map[string]bool{}
	for subject, state := range m.trouble.last.Range {
		// The other subjects are findings, not work.
		if name := subject.(string); name != "survey" && !strings.HasPrefix(name, "override ") {
			failing[name] = state != ""
		}
	}
	return failing
}
