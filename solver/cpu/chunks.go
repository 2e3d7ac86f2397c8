package cpu

import (
	"context"
	"math"
	"slices"
	"unsafe"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
)

const (
	// maxShort is the longest line that is given one lane.
	maxShort = 64
	// Work is counted in nonzeros, and lineWork of them for a line's update.
	chunkWork = 8 << 10
	lineWork  = 4
)

// chunk is a run of lines, with what a step reads of them and never changes.
// Memory sets the pace of a step, so it is held in as few bytes as lose nothing.
// kernels.h describes the matrix's forms.
type chunk struct {
	from, to                         int
	start                            []int32
	index, value                     []byte
	base                             int32
	isLong, narrowIndex, narrowValue bool
	lower, upper, cost               []float64
}

// divide cuts a side into chunks of about equal work. They do not depend on the
// number of threads, so neither does any result. The rows have no cost.
func divide(ctx context.Context, s *backend.Side, cost []float64) ([]*chunk, error) {
	a, err := backend.Pack(ctx, &s.A, lanes, maxShort)
	if err != nil {
		return nil, err
	}
	var chunks []*chunk
	shared := constants{}
	for group, line := 0, 0; group < a.Lines() && ctx.Err() == nil; {
		c, first, width := &chunk{from: line, isLong: group < a.Long}, group, lanes
		if c.isLong {
			width = 1
		}
		for work := 0; group < a.Lines() && (group < a.Long) == c.isLong && work < chunkWork && line-c.from < maxChunkLines; group++ {
			work += a.Length(group) + lineWork*width
			line = min(line+width, s.Len())
		}
		c.to, c.start = line, a.Start[first:group+1]
		c.setIndex(a.Index[a.Start[first]:a.Start[group]])
		c.setValue(a.Value[a.Start[first]:a.Start[group]])
		c.lower, c.upper = shared.replace(s.Lower[c.from:c.to]), shared.replace(s.Upper[c.from:c.to])
		if slices.Equal(c.lower, c.upper) {
			c.upper = c.lower
		}
		if cost != nil {
			c.cost = shared.replace(cost[c.from:c.to])
		}
		chunks = append(chunks, c)
	}
	return chunks, ctx.Err()
}

// setIndex and setValue narrow their entries in place, where that loses nothing.
func (c *chunk) setIndex(index []int32) {
	c.index = viewAs[byte](index)
	if c.narrowIndex = len(index) > 0 && slices.Max(index)-slices.Min(index) <= math.MaxUint16; c.narrowIndex {
		c.base = slices.Min(index)
		narrow := viewAs[uint16](index)
		for e, i := range index {
			narrow[e] = uint16(i - c.base)
		}
	}
}

func (c *chunk) setValue(value []float64) {
	c.value = viewAs[byte](value)
	if c.narrowValue = !slices.ContainsFunc(value, func(v float64) bool { return float64(float32(v)) != v }); c.narrowValue {
		narrow := viewAs[float32](value)
		for e, v := range value {
			narrow[e] = float32(v)
		}
	}
}

func viewAs[To byte | uint16 | float32, From int32 | float64](v []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(v))), len(v)*int(unsafe.Sizeof(From(0))/unsafe.Sizeof(To(0))))
}

// constants are vectors of one value each, which stay in the cache.
type constants map[float64][]float64

// replace returns a shared vector in place of v, if all its entries are equal.
func (c constants) replace(v []float64) []float64 {
	if slices.ContainsFunc(v, func(entry float64) bool { return entry != v[0] }) {
		return v
	}
	if c[v[0]] == nil {
		c[v[0]] = slices.Repeat(v[:1], maxChunkLines)
	}
	return c[v[0]][:len(v)]
}
