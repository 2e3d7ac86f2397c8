package solver

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// figures are the absolute quantities that termination rests on, for the model
// as a minimisation without its offset.
type figures struct {
	primalResidual, dualResidual   float64
	primalObjective, dualObjective float64
}

// norms are those of the finite row bounds (an equality's once) and the costs.
type norms struct {
	bounds, cost float64
}

func normsOf(rows lp.Bounds, cost []float64) norms {
	var squares norms
	for i, lower := range rows.Lower {
		if finite(lower) {
			squares.bounds += lower * lower
		}
		if upper := rows.Upper[i]; finite(upper) && upper != lower {
			squares.bounds += upper * upper
		}
	}
	for _, c := range cost {
		squares.cost += c * c
	}
	return norms{bounds: math.Sqrt(squares.bounds), cost: math.Sqrt(squares.cost)}
}

func (f figures) quality(m *lp.Model, n norms) Quality {
	primal, dual := m.Sense()*f.primalObjective+m.Offset, m.Sense()*f.dualObjective+m.Offset
	return Quality{
		Objective:      primal,
		PrimalResidual: f.primalResidual / (1 + n.bounds),
		DualResidual:   f.dualResidual / (1 + n.cost),
		Gap:            math.Abs(primal-dual) / (1 + math.Abs(primal) + math.Abs(dual)),
	}
}

// evaluation is the host's own account of a point of a model.
type evaluation struct {
	model      *lp.Model
	point      backend.Point
	activities []float64
	figures
	// sizes bound what each figure would be if none of its terms cancelled,
	// which is what its rounding error grows with.
	sizes figures
}

// evaluate takes over p and assumes nothing of it: it first moves p within the
// column bounds and zeroes the duals that have a forbidden sign.
func evaluate(ctx context.Context, m *lp.Model, p backend.Point) (evaluation, error) {
	e := evaluation{model: m, point: p, activities: make([]float64, m.Rows.Len())}
	for i := range p.Y {
		p.Y[i] = e.price(p.Y[i], m.Rows, i)
	}
	err := m.A.EachLine(ctx, func(j int) {
		x := backend.Clamp(p.X[j], m.Columns.Lower[j], m.Columns.Upper[j])
		p.X[j], p.Reduced[j] = x, e.price(p.Reduced[j], m.Columns, j)
		cost := m.Sense() * m.Cost[j]
		e.primalObjective += cost * x
		e.sizes.primalObjective += math.Abs(cost * x)

		residual := cost - p.Reduced[j]
		e.sizes.dualResidual += math.Abs(cost) + math.Abs(p.Reduced[j])
		index, value := m.A.Line(j)
		for k, i := range index {
			e.activities[i] += value[k] * x
			e.sizes.primalResidual += math.Abs(value[k] * x)
			residual -= value[k] * p.Y[i]
			e.sizes.dualResidual += math.Abs(value[k] * p.Y[i])
		}
		e.dualResidual += residual * residual
	})
	for i, activity := range e.activities {
		residual := activity - backend.Clamp(activity, m.Rows.Lower[i], m.Rows.Upper[i])
		e.primalResidual += residual * residual
	}
	e.primalResidual, e.dualResidual = math.Sqrt(e.primalResidual), math.Sqrt(e.dualResidual)
	e.sizes.primalResidual += e.primalResidual
	return e, err
}

// price adds the dual value of interval k to the dual objective, and returns
// as much of it as is allowed.
func (e *evaluation) price(dual float64, b lp.Bounds, k int) float64 {
	dual = backend.AllowedDual(dual, b.Lower[k], b.Upper[k])
	term := dual * backend.ActiveBound(dual, b.Lower[k], b.Upper[k])
	e.dualObjective += term
	e.sizes.dualObjective += math.Abs(term)
	return dual
}

// solution gives the point away, with the duals in the model's own sense.
func (e *evaluation) solution(tolerance float64) *Solution {
	if e.model.Maximize {
		for _, duals := range [][]float64{e.point.Y, e.point.Reduced} {
			for k := range duals {
				duals[k] = 0 - duals[k] // unlike negation, this never makes -0
			}
		}
	}
	q := e.quality(e.model, normsOf(e.model.Rows, e.model.Cost))
	return &Solution{
		Quality: q, PrimalFeasible: q.PrimalResidual < tolerance, DualFeasible: q.DualResidual < tolerance,
		Values: e.point.X, ReducedCosts: e.point.Reduced, Activities: e.activities, Duals: e.point.Y,
	}
}

func (r *run) evaluateCandidate(ctx context.Context) (evaluation, error) {
	p, err := r.backend.Candidate()
	if err != nil {
		return evaluation{}, err
	}
	e, err := evaluate(ctx, r.scaled.source, r.scaled.unscale(p))
	if err == nil && !finite(e.primalResidual+e.dualResidual+e.primalObjective+e.dualObjective) {
		err = wrongResult(r.backend, errors.New("its point is not finite"))
	}
	return e, err
}

// audit evaluates the back end's candidate on the model that was scaled, and fails if
// the back end reported anything else of it.
func (r *run) audit(ctx context.Context, reported figures) (evaluation, error) {
	e, err := r.evaluateCandidate(ctx)
	if err != nil {
		return e, err
	}
	return e, r.compare(
		comparison{"primal residual", reported.primalResidual, e.primalResidual, e.sizes.primalResidual},
		comparison{"dual residual", reported.dualResidual, e.dualResidual, e.sizes.dualResidual},
		comparison{"primal objective", reported.primalObjective, e.primalObjective, e.sizes.primalObjective},
		comparison{"dual objective", reported.dualObjective, e.dualObjective, e.sizes.dualObjective},
	)
}

// comparison is one sum as the back end and the host found it, and the size of
// its terms.
type comparison struct {
	what                 string
	reported, host, size float64
}

// compare allows for the worst that rounding can do to the model's longest sum,
// because a false accusation takes a good GPU out of service.
func (r *run) compare(comparisons ...comparison) error {
	const epsilon = 0x1p-52
	rounding := epsilon * float64(1000+4*(r.model.Rows.Len()+r.model.Columns.Len()))
	for _, c := range comparisons {
		if agree := math.Abs(c.reported-c.host) <= rounding*(1+c.size); !agree {
			return wrongResult(r.backend, fmt.Errorf("it reports a %s of %v where the host finds %v", c.what, c.reported, c.host))
		}
	}
	return nil
}
