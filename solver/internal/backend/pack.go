package backend

import (
	"context"

	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// Packed is a matrix laid out for hardware that works on several lanes at once.
//
// Its lines are in groups. Each of the first Long lines is a group by itself,
// and all lanes share its entries. The rest go a line to a lane, with their
// entries interleaved: entry e of lane l is at Start[group] + e*lanes + l. Zeros
// pad each group to whole steps; they are few because the lines are sorted. They
// have the index of the group's first entry, to touch no more of the vector.
type Packed struct {
	lp.Matrix
	Long int
}

// LinesLongerThan counts such lines in a matrix whose longest come first.
func LinesLongerThan(a *lp.Matrix, entries int) (n int) {
	for n < a.Lines() && a.Length(n) > entries {
		n++
	}
	return n
}

// Pack lays out a, whose longest lines come first. Lines are long if they have
// more than maxShort entries.
func Pack(ctx context.Context, a *lp.Matrix, lanes, maxShort int) (Packed, error) {
	p := Packed{Long: LinesLongerThan(a, maxShort)}
	size := 0
	for k := 0; k < a.Lines(); {
		p.Start = append(p.Start, int32(size))
		if k < p.Long {
			size, k = size+(a.Length(k)+lanes-1)/lanes*lanes, k+1
		} else {
			size, k = size+a.Length(k)*lanes, k+lanes
		}
	}
	p.Start = append(p.Start, int32(size))
	p.Index, p.Value = make([]int32, size), make([]float64, size)
	return p, a.EachLine(ctx, func(k int) {
		group, lane, stride := k, 0, 1
		if k >= p.Long {
			group, lane, stride = p.Long+(k-p.Long)/lanes, (k-p.Long)%lanes, lanes
		}
		at := int(p.Start[group]) + lane
		index, value := a.Line(k)
		if lane == 0 && len(index) > 0 {
			for e := at; e < int(p.Start[group+1]); e++ {
				p.Index[e] = index[0]
			}
		}
		for e, i := range index {
			p.Index[at+e*stride], p.Value[at+e*stride] = i, value[e]
		}
	})
}
