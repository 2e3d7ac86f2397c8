// Package sample generates models of any size, for measurements.
package sample

import (
	"math"
	"math/rand/v2"

	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// A column has one entry in each of perColumn neighbouring bands of rows.
const (
	perColumn = 10
	bandRows  = 100
)

// Model returns a feasible, bounded covering model with about that many nonzeros,
// the same every time. It has two columns to a row, and the locality of a model
// with stages: the entries of a column lie within a thousand rows.
func Model(nonzeros int) *lp.Model {
	random := rand.New(rand.NewPCG(1, 1))
	columns := max(nonzeros/perColumn, 1)
	rows := max(columns/2, perColumn*bandRows)
	m := &lp.Model{A: lp.Matrix{Start: []int32{0}, Index: make([]int32, 0, nonzeros), Value: make([]float64, 0, nonzeros)}}
	demand := make([]float64, rows)
	for j := range columns {
		for band := range perColumn {
			i, value := (j/2+band*bandRows+random.IntN(bandRows))%rows, float64(1+random.IntN(9999))/1000
			m.A.Index, m.A.Value = append(m.A.Index, int32(i)), append(m.A.Value, value)
			demand[i] = 1
		}
		m.A.Start = append(m.A.Start, int32(len(m.A.Value)))
		m.Cost = append(m.Cost, float64(1+random.IntN(100)))
		m.Columns.Append(0, math.Inf(1))
	}
	for _, d := range demand {
		m.Rows.Append(d, math.Inf(1))
	}
	return m
}
