package solver

import (
	"context"

	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// longestFirst returns the lines in order of falling length. Lines of one length
// keep their order, and with it whatever locality the model has.
func longestFirst(lengths []int32) []int32 {
	var longest int32
	for _, length := range lengths {
		longest = max(longest, length)
	}
	next := make([]int32, longest+2)
	for _, length := range lengths {
		next[longest-length+1]++
	}
	for k := range longest + 1 {
		next[k+1] += next[k]
	}
	order := make([]int32, len(lengths))
	for line, length := range lengths {
		order[next[longest-length]] = int32(line)
		next[longest-length]++
	}
	return order
}

// arrange copies the model's matrix, by columns and by rows, in the order that
// back ends need.
func (s *scaledModel) arrange(ctx context.Context) (err error) {
	a := &s.source.A
	rowLengths, columnLengths := make([]int32, s.source.Rows.Len()), make([]int32, a.Lines())
	if err := a.EachLine(ctx, func(j int) {
		index, _ := a.Line(j)
		columnLengths[j] = int32(len(index))
		for _, i := range index {
			rowLengths[i]++
		}
	}); err != nil {
		return err
	}
	s.rowOrder, s.columnOrder = longestFirst(rowLengths), longestFirst(columnLengths)
	place := rowLengths
	for k, i := range s.rowOrder {
		place[i] = int32(k)
	}

	columns := lp.Matrix{Start: make([]int32, 1, len(a.Start)), Index: make([]int32, 0, len(a.Index)), Value: make([]float64, 0, len(a.Index))}
	if err := a.EachLine(ctx, func(k int) {
		index, value := a.Line(int(s.columnOrder[k]))
		for _, i := range index {
			columns.Index = append(columns.Index, place[i])
		}
		columns.Value = append(columns.Value, value...)
		columns.Start = append(columns.Start, int32(len(columns.Index)))
	}); err != nil {
		return err
	}
	s.Columns.A = columns
	s.Rows.A, err = columns.Transpose(ctx, len(place))
	return err
}
