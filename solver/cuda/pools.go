package cuda

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/nomad-cuda/nomad-cuda/internal/cudaerr"
	"github.com/nomad-cuda/nomad-cuda/internal/libcuda"
)

// ErrAddressSpace is the driver's failure to reserve addresses. The driver's own
// words stay out of such an error: they would be taken for a full GPU.
var ErrAddressSpace = errors.New("the process has too little address space")

const raiseTheLimit = "Raise the address space limit (ulimit -v, or LimitAS in systemd)"

// explainContext blames a limit on the address space, if there is one, for a
// context that did not fit. The driver reports that and a full GPU alike.
func explainContext(err error) error {
	var limit unix.Rlimit
	if libcuda.Classify(err) != cudaerr.OutOfMemory || unix.Getrlimit(unix.RLIMIT_AS, &limit) != nil || limit.Cur == unix.RLIM_INFINITY {
		return err
	}
	return fmt.Errorf("%w for a CUDA context: it is limited to %.1f GiB. %s. "+
		"If that does not help, see what else is using the GPU's memory", ErrAddressSpace, float64(limit.Cur)/(1<<30), raiseTheLimit)
}

// poolSteps returns the steps of the start-up that reserve the driver's pools,
// and report the address space before and after.
func (g *gpu) poolSteps() ([]func() error, error) {
	if g.config.SkipPoolReservation {
		return []func() error{g.logPools(func() string { return "not reserved, as asked" })}, nil
	}
	supported, err := g.device.Attribute(libcuda.MemoryPoolsSupported)
	if err != nil {
		return nil, err
	}
	if supported == 0 {
		return []func() error{g.logPools(func() string { return "this GPU has none to reserve" })}, nil
	}
	var before string
	return []func() error{
		func() error { before = g.addressSpace(); return nil },
		func() error { return g.reservePools(before) },
		g.logPools(func() string {
			return fmt.Sprintf("reserved; the largest free address range went from %s to %s", before, g.addressSpace())
		}),
	}, nil
}

func (g *gpu) logPools(outcome func() string) func() error {
	return func() error {
		g.config.Log("Memory pools: " + outcome())
		return nil
	}
}

// reservePools takes the address ranges of the driver's two pools back to back,
// before anything has fragmented the address space. Each takes about twice the
// device's memory, for the life of the process.
func (g *gpu) reservePools(largestRange string) error {
	_, total, err := g.context.MemInfo()
	if err != nil {
		return err
	}
	pool := "default"
	if err = g.context.ReserveDefaultPool(); err == nil {
		pool, err = "graph", g.queue.stream.ReserveGraphPool()
	}
	if libcuda.Classify(err) == cudaerr.OutOfMemory {
		return fmt.Errorf("%w for the driver's %s memory pool: the default and graph pools each reserve about %.0f GiB, "+
			"twice the GPU's memory, and the largest free range was %s. The GPU is not at fault. %s, or use -skip-pool-reservation",
			ErrAddressSpace, pool, 2*float64(total)/(1<<30), largestRange, raiseTheLimit)
	}
	return err
}

// addressSpace is only for the log, so not knowing is no failure. A fault that
// it meets is sticky, and the next call reports it.
func (g *gpu) addressSpace() string {
	bytes, err := g.context.LargestAddressRange()
	if err != nil {
		return "unknown"
	}
	return fmt.Sprintf("%d GiB", bytes>>30)
}
