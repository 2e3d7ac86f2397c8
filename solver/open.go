package solver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nomad-cuda/nomad-cuda/internal/libcuda"
	"github.com/nomad-cuda/nomad-cuda/solver/cpu"
	"github.com/nomad-cuda/nomad-cuda/solver/cuda"
	"github.com/nomad-cuda/nomad-cuda/solver/options"
)

// Open returns the back end that o asks for, using the CUDA driver at
// cudaLibrary, or the system's if that is empty. If options.Auto settles for the
// CPU, fallback says why. The back end reports on its set-up to log, if that is set.
//
// It settles only on a machine that has no GPU to offer. A GPU that is assigned
// or present but does not work is an error, so that the fault gets noticed.
func Open(o options.Options, cudaLibrary string, log func(line string)) (b Backend, fallback string, err error) {
	if o.Backend == options.CPU {
		return cpu.New(o.Threads), "", nil
	}
	b, err = cuda.Open(cuda.Config{Library: cudaLibrary, SkipPoolReservation: o.SkipPoolReservation, Log: log})
	switch {
	case err == nil || o.Backend == options.CUDA:
		return b, "", err
	case gpuAssigned():
		return nil, "", fmt.Errorf("CUDA_VISIBLE_DEVICES assigns a GPU, so the CPU is not used: %w", err)
	case errors.Is(err, cuda.ErrNoGPU):
		return cpu.New(o.Threads), "no GPU is visible", nil
	case errors.Is(err, cuda.ErrNoDriver):
		return cpu.New(o.Threads), fmt.Sprintf("no CUDA driver was found as %q", cmp.Or(cudaLibrary, libcuda.DefaultLibrary)), nil
	}
	return nil, "", err
}

// gpuAssigned reports whether CUDA_VISIBLE_DEVICES starts with an index or a
// UUID. Anything else, such as -1 or NoDevFiles, is a way of hiding all GPUs.
func gpuAssigned() bool {
	list := strings.TrimSpace(os.Getenv("CUDA_VISIBLE_DEVICES"))
	return strings.HasPrefix(list, "GPU-") || strings.HasPrefix(list, "MIG-") || (list != "" && list[0] >= '0' && list[0] <= '9')
}
