package demo

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
	"github.com/nomad-cuda/nomad-cuda/e2e/simgpu"
)

const (
	// kernelTime stretches a solve of some milliseconds to about a minute.
	kernelTime = 50 * time.Millisecond
	// midSolve is more kernels than a probe launches.
	midSolve = 20
)

// gpu is one of the lab's simulated GPUs.
type gpu struct {
	node  *lab.Node
	index int
}

func (g gpu) String() string { return fmt.Sprintf("%s GPU %d", g.node.Name, g.index) }

func (g gpu) uuid() string { return g.node.Sim.UUID(g.index) }

func (d *demo) gpus() (all []gpu) {
	for _, node := range d.lab.Nodes {
		for index := range node.Sim.GPUs() {
			all = append(all, gpu{node, index})
		}
	}
	return all
}

// gpuOf returns the GPU that Nomad gave an allocation.
func (d *demo) gpuOf(alloc *nomad.Allocation) (gpu, error) {
	for _, device := range alloc.AllocatedResources.Tasks[taskName].Devices {
		for _, g := range d.gpus() {
			if slices.Contains(device.DeviceIDs, g.uuid()) {
				return g, nil
			}
		}
	}
	return gpu{}, fmt.Errorf("allocation %s has no GPU", shortID(alloc))
}

// slowDown sets how long a kernel takes, on every GPU but the victim.
func (d *demo) slowDown(delay time.Duration) error {
	for _, g := range d.gpus() {
		if g == d.victim {
			continue
		}
		if err := g.node.Sim.SetLaunchDelay(g.index, delay); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) poison(ctx context.Context) error {
	d.heading("Poison its GPU in the middle of the solve")
	var launches uint64
	err := until(ctx, "the solve to launch kernels", func(q *nomad.QueryOptions) (bool, error) {
		if err := d.refresh(d.ruined, q); err != nil {
			return false, err
		}
		if d.ruined.ClientTerminalStatus() {
			d.poisonedAt = time.Now()
			d.showEvents(d.ruined, d.victim)
			return false, unexpected(d.ruined, "before its GPU was poisoned")
		}
		contexts, err := d.victim.node.Sim.Contexts(d.victim.index)
		for _, c := range contexts {
			launches = max(launches, c.Launches)
		}
		return launches >= midSolve, err
	})
	if err != nil {
		return err
	}
	if err := d.slowDown(0); err != nil {
		return err
	}
	d.poisonedAt = time.Now()
	if err := d.victim.node.Sim.Inject(d.victim.index, simgpu.Poison); err != nil {
		return err
	}
	d.say("The solver has launched %d kernels on %s (%s).\n"+
		"From now on every CUDA program fails there, while NVML shows nothing wrong.", launches, d.victim, d.victim.uuid())
	return nil
}

func (d *demo) showHealth(ctx context.Context) error {
	d.heading("The GPUs' health, from Nomad's node API")
	shown := map[string]*nomad.NodeDevice{}
	err := until(ctx, "Nomad to show "+d.victim.String()+" unhealthy", func(q *nomad.QueryOptions) (bool, error) {
		for _, node := range d.lab.Nodes {
			info, _, err := d.lab.Nomad.Nodes().Info(node.ID, q)
			if err != nil {
				return false, err
			}
			for _, group := range info.NodeResources.Devices {
				for _, device := range group.Instances {
					shown[device.ID] = device
				}
			}
		}
		victim, listed := shown[d.victim.uuid()]
		return listed && !victim.Healthy, nil
	})
	if err != nil {
		return err
	}
	for _, g := range d.gpus() {
		switch device, listed := shown[g.uuid()]; {
		case !listed:
			return fmt.Errorf("there is no %s in Nomad's node API", g)
		case device.Healthy:
			d.say("%s  healthy", g)
		default:
			d.say("%s  UNHEALTHY\n    %s", g, strings.ReplaceAll(device.HealthDescription, "; ", "\n    "))
			if g != d.victim {
				return fmt.Errorf("%s is unhealthy too, though nothing happened to it", g)
			}
		}
	}
	return nil
}
