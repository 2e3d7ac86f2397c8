package cuda

import (
	"cmp"
	"context"
	"time"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
)

// What a step has to read and write at least, with each vector counted once.
const (
	entryBytes  = 2 * (4 + doubleBytes) // an index and a value, by rows and by columns
	columnBytes = 8 * doubleBytes       // bounds, cost, anchor; x and its reflection, each in and out
	rowBytes    = 6 * doubleBytes       // bounds, anchor; y in twice and out once
)

// measuringTime is how long a timed run has to last to count.
const measuringTime = 200 * time.Millisecond

// Bandwidth is in bytes a second, read and written.
type Bandwidth struct {
	Iteration, Copy float64
}

// Share is the part of a copy's bandwidth that the iteration achieves.
func (b Bandwidth) Share() float64 { return b.Iteration / b.Copy }

// MeasureBandwidth times steps on p, and copies that move as many bytes as a
// step, so that the GPU's cache helps both alike.
func MeasureBandwidth(ctx context.Context, config Config, p *backend.Problem) (b Bandwidth, err error) {
	g, err := open(config)
	if err != nil {
		return b, err
	}
	defer func() { err = cmp.Or(err, g.Close()) }()
	if err := g.Load(ctx, p); err != nil {
		return b, err
	}
	bytes := entryBytes*len(p.Rows.A.Value) + columnBytes*p.Columns.Len() + rowBytes*p.Rows.Len()
	b.Iteration, err = rate(bytes, func(times int) error {
		_, err := g.Iterate(ctx, backend.Steps{Tau: 0.9, Sigma: 0.9, Count: times})
		return err
	})
	if err != nil {
		return b, err
	}
	spare, err := g.context.Alloc(bytes / 2)
	if err != nil {
		return b, err
	}
	b.Copy, err = rate(bytes, func(times int) error {
		for range times {
			if err := cmp.Or(ctx.Err(), g.context.Copy(spare, g.memory, bytes/2)); err != nil {
				return err
			}
		}
		return g.context.Synchronize()
	})
	return b, err
}

// rate doubles a run until it is long enough. The shorter ones warm the GPU up.
func rate(bytes int, run func(times int) error) (float64, error) {
	for times := 1; ; times *= 2 {
		started := time.Now()
		if err := run(times); err != nil {
			return 0, err
		}
		if elapsed := time.Since(started); elapsed >= measuringTime && times > 1 {
			return float64(bytes) * float64(times) / elapsed.Seconds(), nil
		}
	}
}
