package solver

import (
	"context"
	"math"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// scaledModel is a model in the form that back ends solve, and the way back.
type scaledModel struct {
	backend.Problem
	source *lp.Model
	// Each row and column is this one of the source.
	rowOrder, columnOrder []int32
	// A was multiplied by these, row by row and column by column.
	rowFactor, columnFactor []float64
	// Then the bounds and the costs were divided by these.
	boundScale, costScale float64
}

func scale(ctx context.Context, m *lp.Model, threads int) (s *scaledModel, err error) {
	s = &scaledModel{source: m}
	if err := s.arrange(ctx); err != nil {
		return nil, err
	}
	if s.rowFactor, s.columnFactor, err = equilibrate(ctx, &s.Problem, threads); err != nil {
		return nil, err
	}

	s.Cost = make([]float64, len(m.Cost))
	for k, j := range s.columnOrder {
		s.Cost[k] = m.Sense() * m.Cost[j] * s.columnFactor[k]
	}
	equilibrated := normsOf(scaleBounds(m.Rows, s.rowOrder, func(i int) float64 { return s.rowFactor[i] }), s.Cost)
	s.boundScale, s.costScale = 1+equilibrated.bounds, 1+equilibrated.cost
	for j := range s.Cost {
		s.Cost[j] /= s.costScale
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.Rows.Bounds = scaleBounds(m.Rows, s.rowOrder, func(i int) float64 { return s.rowFactor[i] / s.boundScale })
	s.Columns.Bounds = scaleBounds(m.Columns, s.columnOrder, func(j int) float64 { return 1 / (s.columnFactor[j] * s.boundScale) })
	s.Rows.Unscale, s.Columns.Unscale = quotients(s.boundScale, s.rowFactor), quotients(s.costScale, s.columnFactor)
	return s, ctx.Err()
}

// unscale turns a back end's point into one of the source.
func (s *scaledModel) unscale(p backend.Point) backend.Point {
	out := backend.Point{X: make([]float64, len(p.X)), Y: make([]float64, len(p.Y)), Reduced: make([]float64, len(p.X))}
	for k, j := range s.columnOrder {
		out.X[j] = p.X[k] * (s.boundScale * s.columnFactor[k])
		out.Reduced[j] = p.Reduced[k] * (s.costScale / s.columnFactor[k])
	}
	for k, i := range s.rowOrder {
		out.Y[i] = p.Y[k] * (s.costScale * s.rowFactor[k])
	}
	return out
}

// figures returns a back end's measures in the source's units.
func (s *scaledModel) figures(m backend.Measures) figures {
	return figures{
		primalResidual:  math.Sqrt(m.PrimalResidual),
		dualResidual:    math.Sqrt(m.DualResidual),
		primalObjective: m.PrimalObjective * s.boundScale * s.costScale,
		dualObjective:   m.DualObjective * s.boundScale * s.costScale,
	}
}

func scaleBounds(b lp.Bounds, order []int32, factor func(k int) float64) lp.Bounds {
	scaled := lp.Bounds{Lower: make([]float64, b.Len()), Upper: make([]float64, b.Len())}
	for k, line := range order {
		scaled.Lower[k], scaled.Upper[k] = b.Lower[line]*factor(k), b.Upper[line]*factor(k)
	}
	return scaled
}

func quotients(numerator float64, denominators []float64) []float64 {
	q := make([]float64, len(denominators))
	for k, d := range denominators {
		q[k] = numerator / d
	}
	return q
}
