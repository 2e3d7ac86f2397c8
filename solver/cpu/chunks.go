package cpu

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// Work is counted in nonzeros and lines.
const (
	chunkWork = 8 << 10
	// minChunksPerThread is the least work that repays waking a thread.
	minChunksPerThread = 8
)

// chunks divides the lines of a matrix into runs of about equal work. They do
// not depend on the number of threads, so neither does any result.
type chunks struct {
	// Chunk c runs from edges[c] up to edges[c+1].
	edges   []int
	threads int
}

func newChunks(a *lp.Matrix, maxThreads int) chunks {
	edges := []int{0}
	work := 0
	for k := range a.Lines() {
		work += 1 + int(a.Start[k+1]-a.Start[k])
		if work >= chunkWork || k == a.Lines()-1 {
			edges, work = append(edges, k+1), 0
		}
	}
	return chunks{edges: edges, threads: min(maxThreads, len(edges)/minChunksPerThread)}
}

func (c chunks) count() int { return len(c.edges) - 1 }

// each calls do once for every chunk, and returns when all are done.
func (c chunks) each(do func(chunk, from, to int)) {
	if c.threads <= 1 {
		for chunk := range c.count() {
			do(chunk, c.edges[chunk], c.edges[chunk+1])
		}
		return
	}
	var next atomic.Int64
	work := func() {
		for chunk := int(next.Add(1)) - 1; chunk < c.count(); chunk = int(next.Add(1)) - 1 {
			do(chunk, c.edges[chunk], c.edges[chunk+1])
		}
	}
	var helpers sync.WaitGroup
	for range c.threads - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
}

// collect returns what do makes of each chunk, in order. The results are
// incomplete if ctx ends.
func collect[T any](ctx context.Context, c chunks, do func(from, to int) T) []T {
	results := make([]T, c.count())
	c.each(func(chunk, from, to int) {
		if ctx.Err() == nil {
			results[chunk] = do(from, to)
		}
	})
	return results
}
