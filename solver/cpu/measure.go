package cpu

import (
	"context"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
)

func (h *host) StartPower(q []float64) error {
	copy(h.rows.ray, q)
	return nil
}

func (h *host) PowerStep(ctx context.Context, scale float64) (total backend.Power, err error) {
	q, product := h.rows.ray, h.columns.ray
	h.columns.chunks.each(func(_, from, to int) {
		for j := from; j < to; j++ {
			product[j] = scale * h.columns.A.Dot(j, q)
		}
	})
	for _, part := range collect(ctx, h.rows.chunks, func(from, to int) (p backend.Power) {
		for i := from; i < to; i++ {
			next := h.rows.A.Dot(i, product)
			p.Rayleigh += scale * q[i] * next
			p.SquaredNorm += next * next
			q[i] = next
		}
		return p
	}) {
		total.Rayleigh += part.Rayleigh
		total.SquaredNorm += part.SquaredNorm
	}
	return total, ctx.Err()
}

func (h *host) Measure(ctx context.Context) (total backend.Measures, err error) {
	for _, part := range collect(ctx, h.rows.chunks, h.measureRows) {
		total.PrimalResidual += part.PrimalResidual
		total.DualObjective += part.DualObjective
		total.StepY += part.StepY
		total.DriftY += part.DriftY
		total.Coupling += part.Coupling
	}
	for _, part := range collect(ctx, h.columns.chunks, h.measureColumns) {
		total.DualResidual += part.DualResidual
		total.PrimalObjective += part.PrimalObjective
		total.DualObjective += part.DualObjective
		total.StepX += part.StepX
		total.DriftX += part.DriftX
	}
	return total, ctx.Err()
}

func (h *host) measureRows(from, to int) (m backend.Measures) {
	s := &h.rows
	for i := from; i < to; i++ {
		y, activity := s.candidate[i], s.A.Dot(i, h.columns.candidate)
		m.PrimalResidual += square(s.Unscale[i] * (activity - backend.Clamp(activity, s.Lower[i], s.Upper[i])))
		m.DualObjective += y * backend.ActiveBound(y, s.Lower[i], s.Upper[i])
		m.StepY += square(s.step[i])
		m.DriftY += square(y - s.anchor[i])
		m.Coupling += s.step[i] * s.A.Dot(i, h.columns.step)
	}
	return m
}

func (h *host) measureColumns(from, to int) (m backend.Measures) {
	s := &h.columns
	for j := from; j < to; j++ {
		x, cost, reduced := s.candidate[j], h.problem.Cost[j], h.reduced[j]
		m.DualResidual += square(s.Unscale[j] * (cost - s.A.Dot(j, h.rows.candidate) - reduced))
		m.PrimalObjective += cost * x
		m.DualObjective += reduced * backend.ActiveBound(reduced, s.Lower[j], s.Upper[j])
		m.StepX += square(s.step[j])
		m.DriftX += square(x - s.anchor[j])
	}
	return m
}

func (h *host) ScoreRay(ctx context.Context, ray backend.Ray) (total backend.RayScores, err error) {
	h.columns.pickRay(ray, backend.AllowedDirection)
	h.rows.pickRay(ray, backend.AllowedDual)
	x, y := h.columns.ray, h.rows.ray
	rows := collect(ctx, h.rows.chunks, func(from, to int) (s backend.RayScores) {
		s.AddRows(h.problem, x, y, from, to)
		return s
	})
	columns := collect(ctx, h.columns.chunks, func(from, to int) (s backend.RayScores) {
		s.AddColumns(h.problem, x, y, from, to)
		return s
	})
	for _, part := range append(rows, columns...) {
		total.Add(part)
	}
	return total, ctx.Err()
}

func (s *side) pickRay(ray backend.Ray, allowed func(v, lower, upper float64) float64) {
	for k, v := range s.candidate {
		switch ray {
		case backend.CandidateRay:
		case backend.StepRay:
			v = s.step[k]
		case backend.DriftRay:
			v -= s.anchor[k]
		}
		s.ray[k] = allowed(v, s.Lower[k], s.Upper[k])
	}
}

func square(v float64) float64 { return v * v }
