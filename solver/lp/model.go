// Package lp defines a linear program.
package lp

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Huge is the magnitude that every finite number of a model stays below. It
// keeps the solver's arithmetic far from overflow.
const Huge = 1e20

// Model is the problem
//
//	minimise (or maximise)  Cost·x + Offset
//	subject to              Rows.Lower <= Ax <= Rows.Upper
//	                        Columns.Lower <= x <= Columns.Upper
type Model struct {
	Maximize bool
	Cost     []float64
	Offset   float64
	// A is stored by columns.
	A             Matrix
	Rows, Columns Bounds
	// RowNames and ColumnNames are optional.
	RowNames, ColumnNames []string
}

// Sense is the factor that turns the objective into one to minimise.
func (m *Model) Sense() float64 {
	if m.Maximize {
		return -1
	}
	return 1
}

// Bounds holds an interval for each row or column. A side that is absent is
// infinite.
type Bounds struct {
	Lower, Upper []float64
}

// Len returns the number of intervals.
func (b Bounds) Len() int { return len(b.Lower) }

// Append adds an interval.
func (b *Bounds) Append(lower, upper float64) {
	b.Lower, b.Upper = append(b.Lower, lower), append(b.Upper, upper)
}

// Validate reports a model whose parts do not fit together or that holds a
// number out of range. Crossed bounds are valid: that model is infeasible.
func (m *Model) Validate() error {
	if err := m.Rows.validate(m.RowNames); err != nil {
		return fmt.Errorf("rows: %w", err)
	}
	if err := m.Columns.validate(m.ColumnNames); err != nil {
		return fmt.Errorf("columns: %w", err)
	}
	n, a := m.Columns.Len(), &m.A
	switch {
	case len(m.Cost) != n || a.Lines() != n:
		return fmt.Errorf("%d columns have bounds, %d a cost and %d a place in the matrix", n, len(m.Cost), a.Lines())
	case a.Start[0] != 0 || !slices.IsSorted(a.Start) || int(a.Start[n]) != len(a.Index) || len(a.Index) != len(a.Value):
		return errors.New("the matrix's column starts do not match its entries")
	case anyBeyond(a.Index, m.Rows.Len()):
		return errors.New("the matrix has an entry in a row that does not exist")
	case outOfRange(m.Offset) || anyOutOfRange(m.Cost) || anyOutOfRange(a.Value):
		return fmt.Errorf("a coefficient is NaN or has a magnitude of %g or more", Huge)
	}
	return nil
}

func (b Bounds) validate(names []string) error {
	if len(b.Upper) != b.Len() || (names != nil && len(names) != b.Len()) {
		return fmt.Errorf("%d lower bounds, %d upper bounds and %d names", b.Len(), len(b.Upper), len(names))
	}
	for k, lower := range b.Lower {
		upper := b.Upper[k]
		if (outOfRange(lower) && !math.IsInf(lower, -1)) || (outOfRange(upper) && !math.IsInf(upper, 1)) {
			return fmt.Errorf("the bounds at index %d, [%g, %g], are out of range", k, lower, upper)
		}
	}
	return nil
}

func outOfRange(v float64) bool { return !(math.Abs(v) < Huge) }

// These two are plain loops because validation cannot be cancelled, and has to be quick.
func anyOutOfRange(values []float64) bool {
	var most uint64
	for _, v := range values {
		most = max(most, math.Float64bits(v)<<1) // a NaN's bits are the greatest
	}
	return outOfRange(math.Float64frombits(most >> 1))
}

func anyBeyond(index []int32, lines int) bool {
	end := 0
	for _, i := range index {
		end = max(end, int(uint32(i))+1)
	}
	return end > lines
}
