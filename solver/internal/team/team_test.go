package team

import (
	"context"
	"errors"
	"slices"
	"testing"
)

// Each phase reads all that the other wrote, so the race detector sees any
// overlap, and the counts show a chunk that was missed or repeated.
func TestPhasesFollowOneAnother(t *testing.T) {
	const cancelIn = 150
	for _, threads := range []int{1, 2, 9} {
		ctx, cancel := context.WithCancel(t.Context())
		first, second := make([]int, 7), make([]int, 3)
		phase := func(own, other []int, ahead int) Phase {
			return Phase{Chunks: len(own), Do: func(round, chunk int) {
				if own[chunk] != round || slices.Min(other) != round+ahead || slices.Max(other) != round+ahead {
					t.Errorf("%d threads, round %d: chunk %d ran %d times, after %v", threads, round, chunk, own[chunk], other)
				}
				if own[chunk]++; round == cancelIn {
					cancel()
				}
			}}
		}
		rounds, err := Run(ctx, threads, 1000, phase(first, second, 0), phase(second, first, 1))
		if rounds != cancelIn+1 || !errors.Is(err, context.Canceled) || slices.Min(second) != rounds || slices.Max(first) != rounds {
			t.Errorf("%d threads: %d rounds, %v, with counts %v and %v", threads, rounds, err, first, second)
		}
		cancel()
	}
}
