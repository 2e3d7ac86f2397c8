package main

import (
	"context"
	"flag"
	"fmt"
	"unicode/utf8"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/health/monitor"
)

type gpuDrainCommand struct{ streams }

func (gpuDrainCommand) Synopsis() string { return "Give a GPU no more work" }

func (gpuDrainCommand) Help() string {
	return `Usage: nomad-cuda gpu drain [options] GPU

  Takes a GPU out of service until it is resumed. A task that is running on it
  runs to its end.

Options:

  -reason=TEXT
    Why, for whoever looks at the GPU next.
` + stateDirHelp
}

func (c gpuDrainCommand) Run(args []string) int {
	var reason string
	define := func(flags *flag.FlagSet) { flags.StringVar(&reason, "reason", "", "") }
	return c.onNode(args, true, define, func(ctx context.Context, node localNode) error {
		if n := utf8.RuneCountInString(reason); n > monitor.MaxReason {
			return fmt.Errorf("-reason has %d characters, and the limit is %d", n, monitor.MaxReason)
		}
		if err := node.Drain(ctx, health.Drain{GPU: node.gpu.ID, Reason: reason}); err != nil {
			return err
		}
		fmt.Fprintln(c.out, node.gpu.ID, "is drained")
		return nil
	})
}
