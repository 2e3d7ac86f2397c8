package main

import (
	"context"
	"flag"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
)

type gpuStatusCommand struct{ streams }

func (gpuStatusCommand) Synopsis() string { return "List this node's GPUs and their health" }

func (gpuStatusCommand) Help() string {
	return `Usage: nomad-cuda gpu status [options]

  Lists this node's GPUs: each one's status, and why it has it.

Options:

  -json
    Print a JSON array.
` + stateDirHelp
}

type gpuStatus struct {
	ID          string        `json:"id"`
	Name        string        `json:"name"`
	Status      health.Status `json:"status"`
	Since       time.Time     `json:"since"`
	Strikes     int           `json:"strikes"`
	Description string        `json:"description"`
}

func (c gpuStatusCommand) Run(args []string) int {
	var asJSON bool
	define := func(flags *flag.FlagSet) { flags.BoolVar(&asJSON, "json", false, "") }
	return c.onNode(args, false, define, func(_ context.Context, node localNode) error {
		rows := []gpuStatus{}
		for _, gpu := range node.view.GPUs() {
			h := gpu.Health
			rows = append(rows, gpuStatus{gpu.ID, gpu.Name, h.Status, h.Since, len(h.RecentStrikes(time.Now())), h.Describe()})
		}
		if trouble := node.view.Inventory.Trouble; trouble != "" {
			fmt.Fprintln(c.err, "Warning:", trouble)
		}
		if asJSON {
			return c.printJSON(rows)
		}
		table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "ID\tName\tStatus\tStrikes\tDescription")
		for _, row := range rows {
			fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%s\n", row.ID, row.Name, row.Status, row.Strikes, row.Description)
		}
		return table.Flush()
	})
}
