// Package team shares work between threads in phases that last microseconds.
//
// A phase is a number of chunks. Each thread has a share of them, the same in
// every phase so that its cache stays warm, and then takes what others have not
// begun. So nobody waits for a thread that the system is not running, unless it
// was stopped in the middle of a chunk.
package team

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// spinsBeforeNap is some tens of microseconds. A thread that waits longer is
	// waiting for one that has lost its CPU, and had better give up its own.
	spinsBeforeNap = 50_000
	napNanoseconds = 20_000
	stopped        = -1
)

// Allowed returns how many threads to use when the user asks for at most limit,
// or with zero for all that the process's CPU allowance covers.
func Allowed(limit int) int {
	allowed := runtime.GOMAXPROCS(0)
	return min(cmp.Or(limit, allowed), allowed)
}

// Phase is work whose chunks may be done in any order, or at once.
type Phase struct {
	Chunks int
	Do     func(round, chunk int)
}

// counter has a cache line to itself.
type counter struct {
	atomic.Int64
	_ [120]byte
}

type job struct {
	ctx    context.Context
	phases []Phase
	rounds int
	// completed is written by the thread that stops the job.
	completed int

	// turn counts the phases of all rounds; done counts the chunks of this turn.
	turn, done counter
	// A cursor is a turn in its upper half, and the chunks taken from a share in
	// its lower, so a thread that wakes late can take nothing from a later turn.
	cursors []counter
}

// Run does the phases in order, rounds times, and returns how many rounds it did
// before ctx ended. Every phase must have a chunk.
func Run(ctx context.Context, threads, rounds int, phases ...Phase) (int, error) {
	if err := ctx.Err(); err != nil || rounds == 0 {
		return 0, err
	}
	j := &job{ctx: ctx, phases: phases, rounds: rounds, cursors: make([]counter, max(threads, 1))}
	if threads <= 1 {
		j.alone()
	} else {
		var helpers sync.WaitGroup
		for thread := 1; thread < threads; thread++ {
			helpers.Go(func() { j.work(thread) })
		}
		j.work(0)
		helpers.Wait()
	}
	if j.completed < rounds {
		return j.completed, ctx.Err()
	}
	return rounds, nil
}

// Each does the chunks once. It leaves some undone only if ctx ends.
func Each(ctx context.Context, threads, chunks int, do func(chunk int)) error {
	_, _ = Run(ctx, threads, min(chunks, 1), Phase{Chunks: chunks, Do: func(_, chunk int) {
		if ctx.Err() == nil {
			do(chunk)
		}
	}})
	return ctx.Err()
}

func (j *job) alone() {
	for ; j.completed < j.rounds && j.ctx.Err() == nil; j.completed++ {
		for _, phase := range j.phases {
			for chunk := range phase.Chunks {
				phase.Do(j.completed, chunk)
			}
		}
	}
}

func (j *job) work(thread int) {
	for turn := j.turn.Load(); turn != stopped; turn = j.turnAfter(turn) {
		round, phase := int(turn)/len(j.phases), j.phases[int(turn)%len(j.phases)]
		did, shares := 0, len(j.cursors)
		for k := range shares {
			share := (thread + k) % shares
			from, to := phase.Chunks*share/shares, phase.Chunks*(share+1)/shares
			for chunk, ok := j.take(share, turn, to-from); ok; chunk, ok = j.take(share, turn, to-from) {
				phase.Do(round, from+chunk)
				did++
			}
		}
		if did > 0 && j.done.Add(int64(did)) == int64(phase.Chunks) {
			j.finish(turn)
		}
	}
}

// take claims the next of a share's chunks.
func (j *job) take(share int, turn int64, chunks int) (int, bool) {
	for cursor := &j.cursors[share]; ; {
		seen := cursor.Load()
		taken := max(seen-turn<<32, 0)
		if taken >= int64(chunks) {
			return 0, false
		}
		if cursor.CompareAndSwap(seen, turn<<32+taken+1) {
			return int(taken), true
		}
	}
}

func (j *job) finish(turn int64) {
	next := turn + 1
	if round := int(next) / len(j.phases); int(next)%len(j.phases) == 0 && (round == j.rounds || j.ctx.Err() != nil) {
		j.completed, next = round, stopped
	}
	j.done.Store(0)
	j.turn.Store(next)
}

func (j *job) turnAfter(turn int64) int64 {
	for spins := 0; ; spins++ {
		if now := j.turn.Load(); now != turn {
			return now
		}
		if spins > spinsBeforeNap {
			// time.Sleep would round this up to a millisecond.
			_ = unix.Nanosleep(&unix.Timespec{Nsec: napNanoseconds}, nil)
		}
	}
}
