package solver

import (
	"context"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nomad-cuda/nomad-cuda/e2e/simgpu"
	"github.com/nomad-cuda/nomad-cuda/e2e/simgpu/simtest"
	"github.com/nomad-cuda/nomad-cuda/health/scan"
	"github.com/nomad-cuda/nomad-cuda/solver/exitcode"
	"github.com/nomad-cuda/nomad-cuda/solver/options"
)

func TestACancelStopsTheGPUsStartUp(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "0")
	// cancelledAtThePools returns a back end that has yet to load its kernels.
	cancelledAtThePools := func(config simgpu.Config) Backend {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		b, _, err := Open(options.Options{Backend: options.CUDA}, simtest.Node(t, config).CUDALibrary(), func(string) { cancel() })
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { b.Close() })
		if r, err := Solve(ctx, workshop(), b, configAt(1e-8)); err != nil || r.Status != Cancelled {
			t.Fatalf("got %+v, %v", r, err)
		}
		return b
	}
	cancelledAtThePools(simgpu.Config{GPUs: 1, CUDAVersion: 11080}) // which would refuse the kernels
	expectObjective(t, mustSolve(t, workshop(), cancelledAtThePools(simgpu.Config{GPUs: 1}), 1e-8, Optimal), 1e-6, 46)
}

func TestAContextThatDoesNotFitUnderAnAddressLimit(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "0")
	node := simtest.Node(t, simgpu.Config{GPUs: 1})
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	must(node.SetLeakedMemory(0, 16<<30))
	var old unix.Rlimit
	must(unix.Getrlimit(unix.RLIMIT_AS, &old))
	must(unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: min(old.Cur, 1<<60), Max: old.Max}))
	defer func() { must(unix.Setrlimit(unix.RLIMIT_AS, &old)) }()

	_, err := Solve(t.Context(), workshop(), openBackend(t, options.CUDA, node.CUDALibrary()), configAt(1e-4))
	if ExitCode(err) != exitcode.AddressSpace || !strings.Contains(err.Error(), "ulimit -v") || scan.Output([]byte(err.Error())).Class != scan.Benign {
		t.Errorf("got status %d: %v", ExitCode(err), err)
	}
}
