package cuda

import (
	"errors"
	"fmt"

	"github.com/nomad-cuda/nomad-cuda/internal/cudaerr"
	"github.com/nomad-cuda/nomad-cuda/internal/libcuda"
)

// ErrAddressSpace is a refusal of the driver's memory pools.
var ErrAddressSpace = errors.New("the process has too little address space")

// reservePools takes the address ranges of the driver's two pools back to back,
// before anything has fragmented the address space. Each takes about twice the
// device's memory, for the life of the process.
func (g *gpu) reservePools() error {
	if g.config.SkipPoolReservation {
		g.config.Log("Memory pools: not reserved, as asked")
		return nil
	}
	supported, err := g.device.Attribute(libcuda.MemoryPoolsSupported)
	if err != nil {
		return err
	}
	if supported == 0 {
		g.config.Log("Memory pools: this GPU has none to reserve")
		return nil
	}
	_, total, err := g.context.MemInfo()
	if err != nil {
		return err
	}
	before := g.addressSpace()
	pool := "default"
	if err = g.context.ReserveDefaultPool(); err == nil {
		pool, err = "graph", g.queue.stream.ReserveGraphPool()
	}
	if libcuda.Classify(err) == cudaerr.OutOfMemory {
		// The driver's own words stay out: they would be taken for a full GPU.
		return fmt.Errorf("%w for the driver's %s memory pool: the default and graph pools each reserve about %.0f GiB, "+
			"twice the GPU's memory, and the largest free range was %s. The GPU is not at fault. "+
			"Raise the address space limit (ulimit -v, or LimitAS in systemd), or use -skip-pool-reservation",
			ErrAddressSpace, pool, 2*float64(total)/(1<<30), before)
	}
	if err == nil {
		g.config.Log(fmt.Sprintf("Memory pools: reserved; the largest free address range went from %s to %s", before, g.addressSpace()))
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
