package monitor

import "strings"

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
