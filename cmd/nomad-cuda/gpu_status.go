package main

import (
	"context"
	"flag"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
)

type gpuStatus struct {
	ID          string        `json:"id"`
	Name        string        `json:"name"`
	Status      health.Status `json:"status"`
	Since       time.Time     `json:"since"`
	Strikes     int           `json:"strikes"`
	Description string        `json:"description"`
}

func gpuStatusCommand() command {
	return command{
		name:     "gpu status",
		synopsis: "List this node's GPUs and their health",
		about:    "Lists this node's GPUs: each one's status, and why it has it.",
		define: func(flags *flag.FlagSet) action {
			asJSON := jsonFlag(flags)
			return onNode(flags, func(_ context.Context, c console, node localNode) error {
				gpus := []gpuStatus{}
				for _, gpu := range node.view.GPUs() {
					h := gpu.Health
					gpus = append(gpus, gpuStatus{gpu.ID, gpu.Name, h.Status, h.Since, len(h.RecentStrikes(time.Now())), h.Describe()})
				}
				if trouble := node.view.Inventory.Trouble; trouble != "" {
					c.err.Line("Warning: %s", trouble)
				}
				if *asJSON {
					return c.out.JSON(gpus)
				}
				var rows [][]any
				for _, gpu := range gpus {
					rows = append(rows, []any{gpu.ID, gpu.Name, gpu.Status, gpu.Strikes, gpu.Description})
				}
				c.out.Table([]string{"ID", "Name", "Status", "Strikes", "Description"}, rows)
				return nil
			})
		},
	}
}
