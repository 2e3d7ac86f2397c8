package main

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/cli"

	"github.com/nomad-cuda/nomad-cuda/health/fleet"
	"github.com/nomad-cuda/nomad-cuda/health/monitor"
)

// monitorPatience bounds a command's talk with the node's driver.
const monitorPatience = 10 * time.Second

type gpuCommand struct{}

func (gpuCommand) Synopsis() string { return "Show and control this node's GPUs, without Consul" }

func (gpuCommand) Help() string {
	return `Usage: nomad-cuda gpu <subcommand> [options] [GPU]

  These commands run on the node, as the user that runs its Nomad agent. They
  need neither Nomad's servers nor Consul. GPU is a UUID, or the start of one.`
}

func (gpuCommand) Run([]string) int { return cli.RunResultHelp }

// localNode is the node that a gpu subcommand runs on.
type localNode struct {
	*monitor.Remote
	view monitor.View
	// gpu is the one that the command named.
	gpu monitor.GPU
}

// onNode makes an action of a gpu subcommand's work. While the driver is away,
// that gets the stored state.
func onNode(flags *flag.FlagSet, run func(context.Context, console, localNode) error) action {
	stateDirFlag(flags)
	return func(ctx context.Context, c console, args []string) (err error) {
		ctx, cancel := context.WithTimeout(ctx, monitorPatience)
		defer cancel()
		node := localNode{Remote: monitor.NewRemote(stateDir())}
		var stale bool
		if node.view, stale, err = node.Latest(ctx); err != nil {
			return err
		}
		if stale {
			c.err.Line("Warning: %s", monitor.StaleWarning)
		}
		if len(args) > 0 {
			if node.gpu, err = findGPU(node.view, args[0]); err != nil {
				return err
			}
		}
		return run(ctx, c, node)
	}
}

func findGPU(view monitor.View, prefix string) (monitor.GPU, error) {
	found, err := fleet.FindGPU(view.Record(time.Now()).GPUs, prefix)
	if err != nil {
		return monitor.GPU{}, fmt.Errorf("on this node, %w", err)
	}
	gpus := view.GPUs()
	return gpus[slices.IndexFunc(gpus, func(gpu monitor.GPU) bool { return gpu.ID == found.ID })], nil
}
