package solver

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
	"github.com/nomad-cuda/nomad-cuda/solver/internal/presolve"
	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// reducible returns a feasible, very sparse model in small whole numbers, where
// every kind of reduction comes up.
func reducible(random *rand.Rand) *lp.Model {
	small := func() float64 { return float64(random.IntN(7) - 3) }
	around := func(v float64) [2]float64 {
		room := []float64{0, 0, 1, 2, inf}
		return [2]float64{v - room[random.IntN(5)], v + room[random.IntN(5)]}
	}
	n := 4 + random.IntN(12)
	x, cost, columns := make([]float64, n), make([]float64, n), make([][2]float64, n)
	for j := range x {
		x[j], cost[j] = small(), small()
		columns[j] = around(x[j])
	}
	rows := make([][]float64, 2+random.IntN(10))
	for i := range rows {
		rows[i] = make([]float64, n+2)
		activity := 0.0
		for range 1 + random.IntN(5) {
			j, a := random.IntN(n), small()
			rows[i][1+j] += a
			activity += a * x[j]
		}
		bounds := around(activity)
		rows[i][0], rows[i][n+1] = bounds[0], bounds[1]
	}
	m := dense(cost, columns, rows...)
	m.Maximize, m.Offset = random.IntN(2) == 0, small()
	return m
}

// Any point will do, not only an optimum: that is what lets a solve stop on the
// presolved model's figures.
func TestPostsolveKeepsResidualsAndObjectives(t *testing.T) {
	reduced := 0
	for seed := range 3000 {
		random := seeded(seed)
		m := reducible(random)
		r, err := presolve.Reduce(t.Context(), m)
		if err != nil {
			t.Fatal(err)
		}
		if r == nil {
			continue
		}
		reduced++
		vector := func(n int) (v []float64) {
			for range n {
				v = append(v, 3*random.NormFloat64())
			}
			return v
		}
		account := func(m *lp.Model, p backend.Point) []float64 {
			e, err := evaluate(t.Context(), m, p)
			if err != nil {
				t.Fatal(err)
			}
			offset := m.Sense() * m.Offset
			return []float64{e.primalResidual, e.dualResidual, e.primalObjective + offset, e.dualObjective + offset}
		}
		p := backend.Point{X: vector(len(r.Model.Cost)), Reduced: vector(len(r.Model.Cost)), Y: vector(r.Model.Rows.Len())}
		want := account(r.Model, p) // which also moves p within its bounds
		got := account(m, r.Restore(p))
		// A slack with a cost moves the objective by its price times its row's violation.
		if want[0] > 0 {
			got[2] = want[2]
		}
		expectNear(t, fmt.Sprint("seed ", seed, ": figure"), 1e-9, got, want...)
	}
	if reduced < 2900 {
		t.Errorf("only %d models were reduced", reduced)
	}
}

func TestPresolveChangesNoVerdict(t *testing.T) {
	b := openCPU(t)
	for seed := range 300 {
		random := seeded(seed)
		m := reducible(random)
		if seed%3 == 0 { // which often makes it infeasible
			m.Rows.Lower[0], m.Rows.Upper[0] = 5, 5
		}
		var log string
		config := configAt(1e-9)
		config.Log = func(line string) { log += line }
		got, err := Solve(t.Context(), m, b, config)
		config.SkipPresolve = true
		want, wantErr := Solve(t.Context(), m, b, config)
		if err != nil || wantErr != nil || got.Status != want.Status {
			t.Fatalf("seed %d: got %+v, %v; without presolve %+v, %v", seed, got, err, want, wantErr)
		}
		if got.Status == Optimal && (strings.Contains(log, "no optimum") || math.Abs(got.Solution.Objective-want.Solution.Objective) > 1e-5) {
			t.Errorf("seed %d: objective %v; without presolve %v\n%s", seed, got.Solution.Objective, want.Solution.Objective, log)
		}
	}
}

func TestAStalledPresolveIsGivenUp(t *testing.T) {
	c := newCheckpointed(t)
	c.config = Config{Options: configAt(1e-4).Options, Log: c.config.Log}
	c.model = dense([]float64{0.1, -0.3, -2e5, 30, 0}, [][2]float64{{-inf, 2}, {-1, 0.2}, {-inf, -0.3}, {-inf, inf}, {-3e5, 30}},
		[]float64{0, 2e4, 0, 0, -1e4, -0.03, inf},
		[]float64{-inf, 30, 2000, -0.003, -300, 0.01, 0},
		[]float64{-inf, -2000, 1000, 0.2, 0, 0, 0})
	if c.expect(openCPU(t), 2*stallSteps, Optimal, 0); !strings.Contains(c.log, "solving the model as it is") {
		t.Errorf("presolve did not stall:\n%s", c.log)
	}
}

func TestSlowHeadwayIsNoStall(t *testing.T) {
	var h headway
	for step := int64(checkInterval); step < 100*stallSteps; step += checkInterval {
		if h.stalled(step, Quality{Gap: 1 / math.Sqrt(float64(step))}) {
			t.Fatalf("stalled at step %d", step)
		}
	}
}
