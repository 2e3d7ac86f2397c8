package main

import (
	"context"
	"flag"

	"github.com/nomad-cuda/nomad-cuda/health"
)

func gpuResumeCommand() command {
	return command{
		name: "gpu resume", operands: "GPU", minArgs: 1, maxArgs: 1,
		synopsis: "Bring a drained or retired GPU back",
		about:    "Clears a GPU's strikes and puts it back into service once it has passed its probes.",
		define: func(flags *flag.FlagSet) action {
			force := flags.Bool("force", false, "Put it back at once, without probes.")
			return onNode(flags, func(ctx context.Context, c console, node localNode) error {
				if err := node.Resume(ctx, health.Resume{GPU: node.gpu.ID, Force: *force}); err != nil {
					return err
				}
				if node.view.Health.Node.Drain.Active() {
					c.out.Line("%s stays out until the node is resumed", node.gpu.ID)
				} else if *force || node.gpu.Health.InService() {
					c.out.Line("%s is in service", node.gpu.ID)
				} else {
					c.out.Line("%s returns to service once it has passed its probes", node.gpu.ID)
				}
				return nil
			})
		},
	}
}
