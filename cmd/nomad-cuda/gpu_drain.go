package main

import (
	"context"
	"flag"

	"github.com/nomad-cuda/nomad-cuda/health"
)

func gpuDrainCommand() command {
	return command{
		name: "gpu drain", operands: "GPU", minArgs: 1, maxArgs: 1,
		synopsis: "Give a GPU no more work",
		about:    "Takes a GPU out of service until it is resumed. A task that is running on it runs to its end.",
		define: func(flags *flag.FlagSet) action {
			reason := reasonFlag(flags)
			return onNode(flags, func(ctx context.Context, c console, node localNode) error {
				if err := checkReason(*reason); err != nil {
					return err
				}
				if err := node.Drain(ctx, health.Drain{GPU: node.gpu.ID, Reason: *reason}); err != nil {
					return err
				}
				c.out.Line("%s is drained", node.gpu.ID)
				return nil
			})
		},
	}
}
