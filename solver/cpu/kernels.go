package cpu

// #cgo CFLAGS: -O3
// #cgo noescape multiply
// #cgo nocallback multiply
// #cgo noescape primal_step
// #cgo nocallback primal_step
// #cgo noescape dual_step
// #cgo nocallback dual_step
// #include "kernels.h"
import "C"

import (
	"unsafe"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
)

const (
	lanes = C.LANES
	// maxShort is the longest line that is given one lane.
	maxShort = 64
	// Work is counted in nonzeros, and lineWork of them for a line's update.
	chunkWork = 8 << 10
	lineWork  = 4
)

type chunk = C.chunk

// divide cuts a matrix into chunks of about equal work. They do not depend on
// the number of threads, so neither does any result.
func divide(a *backend.Packed, lines int) (chunks []chunk, totalWork int) {
	work, line := 0, 0
	for group := range a.Lines() {
		isLong, width := group < a.Long, 1
		if !isLong {
			width = min(lanes, lines-line)
		}
		if group == 0 || group == a.Long || work >= chunkWork || chunks[len(chunks)-1].lines == C.MAX_CHUNK_LINES {
			chunks, work = append(chunks, chunk{group: C.int32_t(group), line: C.int32_t(line), is_long: C.bool(isLong)}), 0
		}
		last := &chunks[len(chunks)-1]
		last.groups++
		last.lines += C.int32_t(width)
		line += width
		work += a.Length(group) + lineWork*width
	}
	return chunks, len(a.Value) + lineWork*lines
}

func span(c chunk) (from, to int) { return int(c.line), int(c.line + c.lines) }

func ints(v []int32) *C.int32_t     { return (*C.int32_t)(unsafe.SliceData(v)) }
func doubles(v []float64) *C.double { return (*C.double)(unsafe.SliceData(v)) }

// multiply sets the chunk's entries of s.product to those of the product with v.
func (s *side) multiply(c chunk, v []float64) {
	C.multiply(c, ints(s.packed.Start), ints(s.packed.Index), doubles(s.packed.Value), doubles(v), doubles(s.product))
}

func settings(size float64, steps backend.Steps, i int) C.step_settings {
	return C.step_settings{size: C.double(size), pull: C.double(steps.Pull(i)), record: i == steps.Count-1}
}

func (h *host) primalStep(c chunk, steps backend.Steps, i int) {
	s := &h.columns
	C.primal_step(c, settings(steps.Tau, steps, i), ints(s.packed.Start), ints(s.packed.Index), doubles(s.packed.Value),
		doubles(s.Lower), doubles(s.Upper), doubles(s.anchor), doubles(s.iterate), doubles(s.candidate), doubles(s.step),
		doubles(h.rows.iterate), doubles(h.problem.Cost), doubles(h.reflected), doubles(h.reduced))
}

func (h *host) dualStep(c chunk, steps backend.Steps, i int) {
	s := &h.rows
	C.dual_step(c, settings(steps.Sigma, steps, i), ints(s.packed.Start), ints(s.packed.Index), doubles(s.packed.Value),
		doubles(s.Lower), doubles(s.Upper), doubles(s.anchor), doubles(s.iterate), doubles(s.candidate), doubles(s.step),
		doubles(h.reflected))
}
