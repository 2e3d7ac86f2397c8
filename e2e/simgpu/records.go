package simgpu

// #include "state.h"
import "C"

import (
	"time"

	"github.com/nomad-cuda/nomad-cuda/internal/cudaerr"
)

// Context is the record of one CUDA context.
type Context struct {
	PID int
	// Job and Alloc are its process's NOMAD_JOB_ID and NOMAD_ALLOC_ID, up to 39 bytes.
	Job, Alloc string
	Launches   uint64
	// Bytes is the memory that it has allocated, or had when it closed.
	Bytes  uint64
	Opened time.Time
	// Seen is the last time at which it is known to have been live.
	Seen time.Time
	// Closed is zero while it is live. For a killed context, it is when the
	// simulator was next used.
	Closed time.Time
	// Error is its sticky error, or why it could not be created, or 0.
	Error cudaerr.Code
	// Noticed means that a call has returned that error.
	Noticed bool
	// Killed means that its process died without releasing it or calling C's exit.
	Killed bool
}

// Contexts returns the GPU's live contexts, oldest first.
func (n *Node) Contexts(gpu int) ([]Context, error) {
	var live []Context
	err := n.locked(gpu, func(*C.struct_sim_gpu) {
		for _, c := range n.liveContexts(gpu) {
			live = append(live, newContext(c))
		}
	})
	return live, err
}

// ContextHistory returns every context ever opened on the GPU, oldest first.
func (n *Node) ContextHistory(gpu int) ([]Context, error) {
	var all []Context
	err := n.locked(gpu, func(*C.struct_sim_gpu) {
		state := n.shared.state
		for i := range state.context_count {
			if c := &state.contexts[i]; int(c.gpu) == gpu {
				all = append(all, newContext(c))
			}
		}
	})
	return all, err
}

// liveContexts needs the lock.
func (n *Node) liveContexts(gpu int) []*C.struct_sim_context {
	var live []*C.struct_sim_context
	state := n.shared.state
	for i := state.first_live; i < state.context_count; i++ {
		if c := &state.contexts[i]; int(c.gpu) == gpu && c.fate == C.SIM_LIVE {
			live = append(live, c)
		}
	}
	return live
}

func newContext(c *C.struct_sim_context) Context {
	record := Context{
		PID:      int(c.pid),
		Job:      C.GoString(&c.job[0]),
		Alloc:    C.GoString(&c.alloc[0]),
		Seen:     time.Unix(0, int64(c.seen_ns)),
		Noticed:  bool(c.noticed),
		Launches: uint64(c.launches),
		Bytes:    uint64(c.bytes),
		Opened:   time.Unix(0, int64(c.opened_ns)),
		Error:    cudaerr.Code(c.error),
		Killed:   c.fate == C.SIM_KILLED,
	}
	if c.fate != C.SIM_LIVE {
		record.Closed = time.Unix(0, int64(c.closed_ns))
	}
	return record
}

// Reset is the record of one run of nvidia-smi --gpu-reset.
type Reset struct {
	At      time.Time
	Refused bool
}

// Resets returns the attempts to reset the GPU, oldest first.
func (n *Node) Resets(gpu int) ([]Reset, error) {
	var resets []Reset
	err := n.locked(gpu, func(*C.struct_sim_gpu) {
		state := n.shared.state
		for _, r := range state.resets[:state.reset_count] {
			if int(r.gpu) == gpu {
				resets = append(resets, Reset{At: time.Unix(0, int64(r.at_ns)), Refused: bool(r.refused)})
			}
		}
	})
	return resets, err
}
