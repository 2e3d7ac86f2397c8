package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/nomad-cuda/nomad-cuda/health"
)

type gpuResumeCommand struct{ streams }

func (gpuResumeCommand) Synopsis() string { return "Bring a drained or retired GPU back" }

func (gpuResumeCommand) Help() string {
	return `Usage: nomad-cuda gpu resume [options] GPU

  Clears a GPU's strikes and puts it back into service once it has passed its
  probes.

Options:

  -force
    Put it back at once, without probes.
` + stateDirHelp
}

func (c gpuResumeCommand) Run(args []string) int {
	var force bool
	define := func(flags *flag.FlagSet) { flags.BoolVar(&force, "force", false, "") }
	return c.onNode(args, true, define, func(ctx context.Context, node localNode) error {
		if err := node.Resume(ctx, health.Resume{GPU: node.gpu.ID, Force: force}); err != nil {
			return err
		}
		if force || node.gpu.Health.InService() {
			fmt.Fprintln(c.out, node.gpu.ID, "is in service")
		} else {
			fmt.Fprintln(c.out, node.gpu.ID, "returns to service once it has passed its probes")
		}
		return nil
	})
}
