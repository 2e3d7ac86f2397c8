package lp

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
