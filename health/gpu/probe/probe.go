// Package probe tests whether a GPU can do work. Its functions use CUDA in the
// calling process and can hang with the GPU, so run them in a fresh process
// with a time limit.
package probe

import (
	"fmt"
	"math/rand/v2"

	"github.com/nomad-cuda/nomad-cuda/internal/libcuda"
)

const (
	blockThreads = 256 // PROBE_THREADS in kernels.cu
	blocks       = 256 // more than any GPU has multiprocessors
)

// Run creates a context on the GPU or MIG instance that NVML calls uuid, runs a
// kernel, checks its result on the host and releases the context. An empty
// library means the system's CUDA driver. An error is evidence against the GPU
// unless it wraps ErrUnable.
func Run(library, uuid string) error {
	return withKernel(library, uuid, "probe_mix", func(s session) error {
		// Fresh input, so that an earlier probe's leftovers cannot pass.
		input := make([]uint32, blocks*blockThreads)
		for i := range input {
			input[i] = rand.Uint32()
		}
		words, sums, err := mix(s, input)
		if err != nil {
			return err
		}
		return verify(input, words, sums)
	})
}

func mix(s session, input []uint32) (words []uint32, sums []float64, err error) {
	words, sums = make([]uint32, len(input)), make([]float64, blocks)
	deviceWords, err := s.context.Alloc(4 * len(words))
	if err != nil {
		return nil, nil, err
	}
	deviceSums, err := s.context.Alloc(8 * len(sums))
	if err != nil {
		return nil, nil, err
	}
	if err := libcuda.Upload(s.context, deviceWords, input); err != nil {
		return nil, nil, err
	}
	if err := s.run(blocks, blockThreads, deviceWords, deviceSums); err != nil {
		return nil, nil, err
	}
	if err := libcuda.Download(s.context, words, deviceWords); err != nil {
		return nil, nil, err
	}
	return words, sums, libcuda.Download(s.context, sums, deviceSums)
}

// verify repeats probe_mix on the host.
func verify(input, words []uint32, sums []float64) error {
	for block, got := range sums {
		var sum float64
		for i := block * blockThreads; i < (block+1)*blockThreads; i++ {
			want := (input[i] ^ uint32(i)) * 2654435761
			if words[i] != want {
				return fmt.Errorf("the GPU computed a wrong result: word %d is %#x, want %#x", i, words[i], want)
			}
			sum += float64(want)
		}
		if got != sum {
			return fmt.Errorf("the GPU computed a wrong result: sum %d is %v, want %v", block, got, sum)
		}
	}
	return nil
}
