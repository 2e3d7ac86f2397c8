package lp

import (
	"context"
	"slices"
)

// Matrix is a sparse matrix stored line by line, where the lines are either
// all its rows or all its columns. Line k has the entries from Start[k] up to
// Start[k+1].
type Matrix struct {
	Start []int32
	Index []int32
	Value []float64
}

// Lines returns the number of lines.
func (a *Matrix) Lines() int { return len(a.Start) - 1 }

// Length returns the number of entries of line k.
func (a *Matrix) Length(k int) int { return int(a.Start[k+1] - a.Start[k]) }

// Line returns the positions and values of the entries of line k.
func (a *Matrix) Line(k int) (index []int32, value []float64) {
	from, to := a.Start[k], a.Start[k+1]
	return a.Index[from:to], a.Value[from:to]
}

// Dot returns the inner product of line k and v.
func (a *Matrix) Dot(k int, v []float64) (sum float64) {
	for e, end := a.Start[k], a.Start[k+1]; e < end; e++ {
		sum += a.Value[e] * v[a.Index[e]]
	}
	return sum
}

// EachLine visits the lines in order, unless ctx ends first.
func (a *Matrix) EachLine(ctx context.Context, visit func(k int)) error {
	for k := range a.Lines() {
		if k%64 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		visit(k)
	}
	return nil
}

// Transpose returns the matrix stored the other way, in the given number of lines.
func (a *Matrix) Transpose(ctx context.Context, lines int) (Matrix, error) {
	t := Matrix{Start: make([]int32, lines+1), Index: make([]int32, len(a.Index)), Value: make([]float64, len(a.Value))}
	for part := range slices.Chunk(a.Index, 1<<16) {
		if err := ctx.Err(); err != nil {
			return t, err
		}
		for _, i := range part {
			t.Start[i+1]++
		}
	}
	for i := range lines {
		t.Start[i+1] += t.Start[i]
	}
	free := slices.Clone(t.Start)
	return t, a.EachLine(ctx, func(k int) {
		index, value := a.Line(k)
		for e, i := range index {
			t.Index[free[i]], t.Value[free[i]] = int32(k), value[e]
			free[i]++
		}
	})
}
