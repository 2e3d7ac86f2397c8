package solver

import (
	"slices"
	"testing"

	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// compounding has two ways in each period to carry a stock into the next one, where
// it has grown. It is feasible and bounded, with an optimum near growth^periods:
// as an investment the last stock is maximised, and as a debt all are minimised.
func compounding(periods int, growth float64, investment bool) *lp.Model {
	m := &lp.Model{A: lp.Matrix{Start: []int32{0}}, Maximize: investment}
	for t := range periods {
		inflow := 0.0
		if t == 0 {
			inflow = 1
		}
		if investment {
			m.Rows.Append(-inf, inflow)
		} else {
			m.Rows.Append(inflow, inf)
		}
		for _, way := range []struct{ rate, cost float64 }{{growth, 1}, {1.05 * growth, 0.9}} {
			m.A.Index, m.A.Value = append(m.A.Index, int32(t)), append(m.A.Value, 1)
			if t+1 < periods {
				m.A.Index, m.A.Value = append(m.A.Index, int32(t+1)), append(m.A.Value, -way.rate)
				if investment {
					way.cost = 0
				}
			}
			m.A.Start, m.Cost = append(m.A.Start, int32(len(m.A.Value))), append(m.Cost, way.cost)
			m.Columns.Append(0, inf)
		}
	}
	return m
}

func TestAFadingRayProvesNothing(t *testing.T) {
	for name, m := range map[string]*lp.Model{
		"short debt": compounding(30, 2, false), "short investment": compounding(30, 2, true),
		"long debt": compounding(100, 1.2, false), "long investment": compounding(100, 1.2, true),
	} {
		for _, skipPresolve := range []bool{false, true} {
			c := newCheckpointed(t)
			c.model, c.config = m, configAt(1e-4)
			c.config.SkipPresolve = skipPresolve
			if r, err := c.solve(openCPU(t), 40_000); err != nil || !slices.Contains([]Status{Optimal, Cancelled}, r.Status) {
				t.Errorf("%s, without presolve %t: got %s at iteration %d, %v", name, skipPresolve, r.Status, r.Iterations, err)
			}
		}
	}
}

func TestUnboundedNeedsATrulyFeasiblePoint(t *testing.T) {
	// The first two rows conflict, by little beside the third's bound.
	m := dense([]float64{2, 1, -1}, [][2]float64{{0, inf}, {0, inf}, {0, inf}},
		[]float64{3, 1, 1, 0, inf}, []float64{-inf, 1, 1, 0, 2}, []float64{-inf, 1, 3, 0, 1e6})
	onBothBackends(t, func(t *testing.T, b Backend) { mustSolve(t, m, b, 1e-4, Infeasible) })
}
