package solver

import (
	"context"
	"math"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// equilibrator finds row and column factors that bring the entries of a matrix
// near to one another. It leaves the matrix itself alone.
type equilibrator struct {
	a             *lp.Matrix
	rows, columns lineStats
}

// lineStats holds, for each row or each column, its factor and a summary of its
// scaled entries.
type lineStats struct {
	factor  []float64
	entries []magnitudes
}

// magnitudes summarises nonzero entries. It is all zero for an empty line.
type magnitudes struct {
	least, most, sum float64
}

func (m *magnitudes) add(v float64) {
	if m.least == 0 || v < m.least {
		m.least = v
	}
	if v > m.most {
		m.most = v
	}
	m.sum += v
}

func newLineStats(n int) lineStats {
	s := lineStats{factor: make([]float64, n), entries: make([]magnitudes, n)}
	for k := range s.factor {
		s.factor[k] = 1
	}
	return s
}

// equilibrate applies geometric, Ruiz and Pock-Chambolle scaling, in that order.
func (e *equilibrator) equilibrate(ctx context.Context) error {
	geometric := func(m magnitudes) float64 { return math.Sqrt(m.least) * math.Sqrt(m.most) }
	ruiz := func(m magnitudes) float64 { return math.Sqrt(m.most) }
	// Dividing by more than Pock and Chambolle ask keeps the norm within normBound.
	pockChambolle := func(m magnitudes) float64 { return math.Sqrt(max(m.sum, 1/maxFactor)) }

	for range geometricPasses {
		if err := e.pass(ctx, geometric, maxFactor, &e.rows); err != nil {
			return err
		}
		if err := e.pass(ctx, geometric, maxFactor, &e.columns); err != nil {
			return err
		}
	}
	for range ruizPasses {
		if err := e.pass(ctx, ruiz, maxFactor, &e.rows, &e.columns); err != nil {
			return err
		}
	}
	return e.pass(ctx, pockChambolle, math.Inf(1), &e.rows, &e.columns)
}

// pass divides each line of the given sides by what divisor makes of its
// entries, keeping its factor between 1/limit and limit.
func (e *equilibrator) pass(ctx context.Context, divisor func(magnitudes) float64, limit float64, sides ...*lineStats) error {
	clear(e.rows.entries)
	err := eachLine(ctx, e.a, func(j int) {
		var column magnitudes
		index, value := e.a.Line(j)
		for k, i := range index {
			if v := math.Abs(value[k]) * e.rows.factor[i] * e.columns.factor[j]; v > 0 {
				column.add(v)
				e.rows.entries[i].add(v)
			}
		}
		e.columns.entries[j] = column
	})
	if err != nil {
		return err
	}
	for _, side := range sides {
		for k, m := range side.entries {
			if m.most > 0 {
				side.factor[k] = backend.Clamp(side.factor[k]/divisor(m), 1/limit, limit)
			}
		}
	}
	return nil
}
