package health

import (
	"iter"
	"maps"
	"slices"
	"time"
)

// State is all that a node knows. Its zero value is a new node.
//
// States share their slices, so the rules replace a slice and never write
// into one.
type State struct {
	// GPUs is keyed by UUID; the next three by task id.
	GPUs      map[string]*GPU      `json:"gpus"`
	Tasks     map[string]*Task     `json:"tasks"`
	Moves     map[string]*Move     `json:"moves"`
	Incidents map[string]*Incident `json:"incidents"`
	Fence     Fence                `json:"fence"`

	Node      Node      `json:"node"`
	Overrides Overrides `json:"overrides,omitzero"`
	// Endings, by allocation id, are those that may become Losses.
	Endings map[string]*Loss `json:"endings"`
	Losses  []Loss           `json:"losses,omitempty"`

	Orders  Orders     `json:"orders,omitzero"`
	Nomad   Scheduling `json:"nomad,omitzero"`
	Unheard Unheard    `json:"unheard,omitzero"`
	Journal []Entry    `json:"journal,omitempty"`

	// Surveyed is set once the GPUs have been listed since the last start.
	Surveyed bool `json:"surveyed"`
	// Probed is set once a probe has ended since then.
	Probed bool `json:"probed,omitempty"`
	// Amnesia is set when the stored state was lost, until the GPUs are known
	// again: any of them may have been in quarantine.
	Amnesia bool `json:"amnesia,omitempty"`
}

func (s State) clone() State {
	s.GPUs = cloneEach(s.GPUs)
	s.Tasks = cloneEach(s.Tasks)
	s.Moves = cloneEach(s.Moves)
	s.Incidents = cloneEach(s.Incidents)
	s.Endings = cloneEach(s.Endings)
	return s
}

func cloneEach[T any](m map[string]*T) map[string]*T {
	clone := make(map[string]*T, len(m))
	for key, value := range m {
		clone[key] = new(*value)
	}
	return clone
}

// inOrder ranges over m by key, which keeps the rules deterministic.
func inOrder[T any](m map[string]*T) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for _, key := range slices.Sorted(maps.Keys(m)) {
			if value, ok := m[key]; ok && !yield(value) {
				return
			}
		}
	}
}

// appended returns a new slice that ends with item and holds at most limit.
func appended[T any](items []T, item T, limit int) []T {
	return slices.Concat(items[max(0, len(items)+1-limit):], []T{item})
}

func overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(id string) bool { return slices.Contains(b, id) })
}

// known ranges over those of ids that are this node's GPUs.
func (s *step) known(ids []string) iter.Seq[*GPU] {
	return func(yield func(*GPU) bool) {
		for _, id := range ids {
			if gpu, ok := s.GPUs[id]; ok && !yield(gpu) {
				return
			}
		}
	}
}

// maxPending bounds each kind of work that waits on Nomad. Without its API, the
// work of a day would pile up, and slow every step.
const maxPending = 256

// dropOldest keeps m within maxPending. It spares what has no age.
func dropOldest[T any](m map[string]*T, began func(*T) time.Time) {
	if len(m) <= maxPending {
		return
	}
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(key string) bool { return began(m[key]).IsZero() })
	slices.SortStableFunc(keys, func(a, b string) int { return began(m[a]).Compare(began(m[b])) })
	for _, key := range keys[:min(len(keys), len(m)-maxPending)] {
		delete(m, key)
	}
}
