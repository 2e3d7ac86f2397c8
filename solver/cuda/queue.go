package cuda

import (
	"time"

	"github.com/nomad-cuda/nomad-cuda/internal/libcuda"
)

const (
	warpThreads  = 32
	blockThreads = 256
	// maxBlocks is about what the largest GPUs hold at once. Threads loop over
	// the lines beyond it.
	maxBlocks = 2048

	// Queued kernels cannot be called back, so a cancel has to wait for them.
	// The queue is kept to about queueTime, and to maxQueued kernels in case
	// they suddenly slow down.
	queueTime = 20 * time.Millisecond
	maxQueued = 12
)

// grid is the shape of a launch.
type grid struct {
	blocks, threads int
}

// gridFor gives each line a thread, in blocks of a power of two.
func gridFor(lines int64) grid {
	threads := warpThreads
	for threads < blockThreads && int64(threads) < lines {
		threads *= 2
	}
	return grid{blocks: min((int(lines)+threads-1)/threads, maxBlocks), threads: threads}
}

func (g grid) size() int { return g.blocks * g.threads }

// queue launches kernels without running far ahead of the GPU. After an error
// it does nothing, so a run of launches needs one check, at its end.
type queue struct {
	stream *libcuda.Stream
	err    error
	// queued kernels were launched since the GPU was last idle, at since.
	queued, depth int
	since         time.Time
}

func (q *queue) launch(kernel *libcuda.Kernel, g grid, args ...any) {
	if q.err != nil {
		return
	}
	if q.queued == 0 {
		q.since = time.Now()
	}
	q.err = q.stream.Launch(kernel, g.blocks, g.threads, args...)
	if q.queued++; q.queued >= q.depth {
		q.drain()
	}
}

// drain waits for the queued kernels, and learns from them how many to queue.
func (q *queue) drain() {
	if q.err != nil || q.queued == 0 {
		return
	}
	q.err = q.stream.Synchronize()
	each := max(time.Since(q.since)/time.Duration(q.queued), 1)
	q.queued, q.depth = 0, int(min(queueTime/each, maxQueued))
}
