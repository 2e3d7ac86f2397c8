package main

import (
	"context"
	"flag"

	"github.com/nomad-cuda/nomad-cuda/health"
)

func gpuHistoryCommand() command {
	return command{
		name: "gpu history", operands: "GPU", minArgs: 1, maxArgs: 1,
		synopsis: "Show what has happened to a GPU",
		about:    "Shows a GPU's latest changes of status and their evidence, oldest first.",
		define: func(flags *flag.FlagSet) action {
			asJSON := jsonFlag(flags)
			return onNode(flags, func(_ context.Context, c console, node localNode) error {
				history := append([]health.Transition{}, node.gpu.Health.History...)
				if *asJSON {
					return c.out.JSON(history)
				}
				var rows [][]any
				for _, entry := range history {
					rows = append(rows, []any{entry.At, entry.To, entry.Evidence})
				}
				c.out.Table([]string{"Time", "Status", "Evidence"}, rows)
				return nil
			})
		},
	}
}
