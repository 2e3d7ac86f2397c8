// Package cpu is the solver's back end for the host's processors.
package cpu

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
	"github.com/nomad-cuda/nomad-cuda/solver/options"
)

// side is the rows with their vector y, or the columns with their vector x.
type side struct {
	*backend.Side
	chunks                                chunks
	iterate, anchor, candidate, step, ray []float64
}

type host struct {
	threads            int
	problem            *backend.Problem
	rows, columns      side
	reflected, reduced []float64
}

// New returns a back end that uses at most the given number of threads, or for
// zero as many as the process's CPU allowance. Small models use fewer.
func New(threads int) backend.Backend {
	allowed := runtime.GOMAXPROCS(0)
	return &host{threads: min(cmp.Or(threads, allowed), allowed)}
}

func (h *host) Kind() options.Backend { return options.CPU }

func (h *host) Device() string {
	if h.threads == 1 {
		return "CPU, 1 thread"
	}
	return fmt.Sprintf("CPU, up to %d threads", h.threads)
}

func (h *host) Load(ctx context.Context, p *backend.Problem) error {
	h.problem = p
	h.rows, h.columns = h.newSide(&p.Rows), h.newSide(&p.Columns)
	h.reflected, h.reduced = make([]float64, len(p.Cost)), make([]float64, len(p.Cost))
	return ctx.Err()
}

func (h *host) newSide(s *backend.Side) side {
	vector := func() []float64 { return make([]float64, s.Len()) }
	return side{
		Side: s, chunks: newChunks(&s.A, h.threads),
		iterate: vector(), anchor: vector(), candidate: vector(), step: vector(), ray: vector(),
	}
}

func (h *host) Iterate(ctx context.Context, steps backend.Steps) (int, error) {
	var (
		pull   float64
		record bool
	)
	primal := func(_, from, to int) { h.primalStep(from, to, steps.Tau, pull, record) }
	dual := func(_, from, to int) { h.dualStep(from, to, steps.Sigma, pull, record) }
	for i := range steps.Count {
		if err := ctx.Err(); err != nil {
			return i, err
		}
		pull, record = steps.Pull(i), i == steps.Count-1
		h.columns.chunks.each(primal)
		h.rows.chunks.each(dual)
	}
	return steps.Count, nil
}

func (h *host) primalStep(from, to int, tau, pull float64, record bool) {
	s, cost, y := &h.columns, h.problem.Cost, h.rows.iterate
	for j := from; j < to; j++ {
		x := s.iterate[j]
		target := x - tau*(cost[j]-s.A.Dot(j, y))
		next := backend.Clamp(target, s.Lower[j], s.Upper[j])
		if record {
			s.candidate[j], s.step[j], h.reduced[j] = next, next-x, (next-target)/tau
		}
		reflected := 2*next - x
		h.reflected[j] = reflected
		s.iterate[j] = reflected + pull*(s.anchor[j]-reflected)
	}
}

func (h *host) dualStep(from, to int, sigma, pull float64, record bool) {
	s, inverse := &h.rows, 1/sigma
	for i := from; i < to; i++ {
		y := s.iterate[i]
		target := s.A.Dot(i, h.reflected) - y*inverse
		next := sigma * (backend.Clamp(target, s.Lower[i], s.Upper[i]) - target)
		if record {
			s.candidate[i], s.step[i] = next, next-y
		}
		reflected := 2*next - y
		s.iterate[i] = reflected + pull*(s.anchor[i]-reflected)
	}
}

func (h *host) Restart() error {
	for _, s := range []*side{&h.rows, &h.columns} {
		copy(s.iterate, s.candidate)
		copy(s.anchor, s.candidate)
	}
	return nil
}

func (h *host) Candidate() (backend.Point, error) {
	return backend.Point{
		X: slices.Clone(h.columns.candidate), Y: slices.Clone(h.rows.candidate), Reduced: slices.Clone(h.reduced),
	}, nil
}

func (h *host) LastRay() (x, y []float64, err error) {
	return slices.Clone(h.columns.ray), slices.Clone(h.rows.ray), nil
}

func (h *host) Save() (backend.State, error) {
	return backend.State{
		X: slices.Clone(h.columns.iterate), AnchorX: slices.Clone(h.columns.anchor),
		Y: slices.Clone(h.rows.iterate), AnchorY: slices.Clone(h.rows.anchor),
	}, nil
}

func (h *host) Restore(s backend.State) error {
	copy(h.columns.iterate, s.X)
	copy(h.columns.anchor, s.AnchorX)
	copy(h.rows.iterate, s.Y)
	copy(h.rows.anchor, s.AnchorY)
	return nil
}

func (h *host) Close() error { return nil }
