package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/health/fleet"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

const (
	prefix = "nomad-cuda/"
	// sightPeriod is also how closely the simulator knows when a killed context ended.
	sightPeriod = 25 * time.Millisecond
)

// sighting is a job at work.
type sighting struct {
	node     *lab.Node
	gpu, pid int
}

func (s sighting) gpuName() string {
	return fmt.Sprintf("%.12s of %s", s.node.Sim.UUID(s.gpu), s.node.Name)
}

// watchGPUs keeps the sightings, by job, up to date.
func (r *run) watchGPUs(ctx context.Context) {
	for wait.For(ctx, sightPeriod) {
		sightings := map[string]sighting{}
		for _, node := range r.lab.Nodes {
			for gpu := range gpusPerNode {
				contexts, _ := node.Sim.Contexts(gpu) // it fails only once the lab is closed
				for _, c := range contexts {
					if c.Error == 0 {
						sightings[c.Job] = sighting{node, gpu, c.PID}
					}
				}
			}
		}
		r.sightings.Set(sightings)
	}
}

// sight waits until a job is on a GPU.
func (r *run) sight(ctx context.Context, job string) (sighting, bool) {
	all, err := r.sightings.Until(ctx, func(all map[string]sighting) bool { return all[job].node != nil })
	return all[job], err == nil
}

// watchConsul notes each quarantine, since a node's record holds only the latest.
func (r *run) watchConsul(ctx context.Context) {
	for index := uint64(0); wait.For(ctx, sightPeriod); {
		var nodes map[string]fleet.NodeRecord
		var err error
		if nodes, index, err = readFolder[fleet.NodeRecord](ctx, r.lab, "nodes/", index); err != nil {
			wait.For(ctx, pollPeriod)
		}
		r.mu.Lock()
		for _, node := range nodes {
			for _, gpu := range node.GPUs {
				if gpu.Status == health.Quarantined && !slices.ContainsFunc(r.quarantines[gpu.ID], gpu.Since.Equal) {
					r.quarantines[gpu.ID] = append(r.quarantines[gpu.ID], gpu.Since)
				}
			}
		}
		r.mu.Unlock()
	}
}

// readFolder returns Consul's records by name, once they are newer than an index.
func readFolder[T any](ctx context.Context, l *lab.Lab, folder string, after uint64) (map[string]T, uint64, error) {
	pairs, meta, err := l.Consul.KV().List(prefix+folder, (&consul.QueryOptions{WaitIndex: after}).WithContext(ctx))
	if err != nil {
		return nil, 0, err
	}
	records := map[string]T{}
	for _, pair := range pairs {
		if records[pair.Key[len(prefix+folder):]], err = (record.Format[T]{Version: 1}).Decode(pair.Value); err != nil {
			return nil, 0, fmt.Errorf("%s: %w", pair.Key, err)
		}
	}
	return records, meta.LastIndex, nil
}
