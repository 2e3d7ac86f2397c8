package solver

import (
	"context"
	"math"
	"slices"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

const (
	geometricPasses = 12
	ruizPasses      = 10
	// maxFactor bounds scaling, so that no valid model overflows. A non-finite
	// number can then be blamed on the hardware.
	maxFactor = 1e20
	// normBound is the most that the norm of A can be after Pock-Chambolle scaling.
	normBound = 1.0
)

// scaledModel is a model in the form that back ends solve, and the way back.
type scaledModel struct {
	backend.Problem
	original *lp.Model
	// A was multiplied by these, row by row and column by column.
	rowFactor, columnFactor []float64
	// Then the bounds and the costs were divided by these.
	boundScale, costScale float64
	// norms are the original's.
	norms norms
}

func scale(ctx context.Context, m *lp.Model) (*scaledModel, error) {
	e := equilibrator{a: &m.A, rows: newLineStats(m.Rows.Len()), columns: newLineStats(m.Columns.Len())}
	if err := e.equilibrate(ctx); err != nil {
		return nil, err
	}
	s := &scaledModel{original: m, rowFactor: e.rows.factor, columnFactor: e.columns.factor, norms: normsOf(m.Rows, m.Cost)}

	s.Cost = make([]float64, len(m.Cost))
	for j, cost := range m.Cost {
		s.Cost[j] = sense(m) * cost * s.columnFactor[j]
	}
	s.Rows.Bounds = scaleBounds(m.Rows, func(i int) float64 { return s.rowFactor[i] })
	equilibrated := normsOf(s.Rows.Bounds, s.Cost)
	s.boundScale, s.costScale = 1+equilibrated.bounds, 1+equilibrated.cost
	for j := range s.Cost {
		s.Cost[j] /= s.costScale
	}
	s.Rows.Bounds = scaleBounds(m.Rows, func(i int) float64 { return s.rowFactor[i] / s.boundScale })
	s.Columns.Bounds = scaleBounds(m.Columns, func(j int) float64 { return 1 / (s.columnFactor[j] * s.boundScale) })
	s.Rows.Unscale, s.Columns.Unscale = quotients(s.boundScale, s.rowFactor), quotients(s.costScale, s.columnFactor)
	return s, s.scaleMatrix(ctx)
}

// scaleMatrix stores the scaled matrix both by columns and by rows.
func (s *scaledModel) scaleMatrix(ctx context.Context) error {
	a := &s.original.A
	nonzeros := len(a.Value)
	columns := lp.Matrix{Start: a.Start, Index: a.Index, Value: make([]float64, nonzeros)}
	rows := lp.Matrix{Start: make([]int32, s.Rows.Len()+1), Index: make([]int32, nonzeros), Value: make([]float64, nonzeros)}
	for _, i := range a.Index {
		rows.Start[i+1]++
	}
	for i := range rows.Lines() {
		rows.Start[i+1] += rows.Start[i]
	}
	s.Columns.A, s.Rows.A = columns, rows
	free := slices.Clone(rows.Start)
	return eachLine(ctx, a, func(j int) {
		for e := a.Start[j]; e < a.Start[j+1]; e++ {
			i := a.Index[e]
			columns.Value[e] = a.Value[e] * s.rowFactor[i] * s.columnFactor[j]
			rows.Index[free[i]], rows.Value[free[i]] = int32(j), columns.Value[e]
			free[i]++
		}
	})
}

// unscale turns a back end's point, in place, into one of the original model.
func (s *scaledModel) unscale(p backend.Point) {
	for j, factor := range s.columnFactor {
		p.X[j] *= s.boundScale * factor
		p.Reduced[j] *= s.costScale / factor
	}
	for i, factor := range s.rowFactor {
		p.Y[i] *= s.costScale * factor
	}
}

// figures returns a back end's measures in the original model's units.
func (s *scaledModel) figures(m backend.Measures) figures {
	return figures{
		primalResidual:  math.Sqrt(m.PrimalResidual),
		dualResidual:    math.Sqrt(m.DualResidual),
		primalObjective: m.PrimalObjective * s.boundScale * s.costScale,
		dualObjective:   m.DualObjective * s.boundScale * s.costScale,
	}
}

func scaleBounds(b lp.Bounds, factor func(k int) float64) lp.Bounds {
	scaled := lp.Bounds{Lower: make([]float64, b.Len()), Upper: make([]float64, b.Len())}
	for k := range b.Lower {
		scaled.Lower[k], scaled.Upper[k] = b.Lower[k]*factor(k), b.Upper[k]*factor(k)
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

// eachLine visits the lines of a in order, unless ctx ends first.
func eachLine(ctx context.Context, a *lp.Matrix, visit func(k int)) error {
	for k := range a.Lines() {
		if k%64 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		visit(k)
	}
	return nil
}
