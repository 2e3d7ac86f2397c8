package main

import (
	"context"
	"flag"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
)

type gpuHistoryCommand struct{ streams }

func (gpuHistoryCommand) Synopsis() string { return "Show what has happened to a GPU" }

func (gpuHistoryCommand) Help() string {
	return `Usage: nomad-cuda gpu history [options] GPU

  Shows a GPU's latest changes of status and their evidence, oldest first.

Options:

  -json
    Print a JSON array.
` + stateDirHelp
}

func (c gpuHistoryCommand) Run(args []string) int {
	var asJSON bool
	define := func(flags *flag.FlagSet) { flags.BoolVar(&asJSON, "json", false, "") }
	return c.onNode(args, true, define, func(_ context.Context, node localNode) error {
		history := append([]health.Transition{}, node.gpu.Health.History...)
		if asJSON {
			return c.printJSON(history)
		}
		table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "Time\tStatus\tEvidence")
		for _, entry := range history {
			fmt.Fprintf(table, "%s\t%s\t%s\n", entry.At.Format(time.RFC3339), entry.To, entry.Evidence)
		}
		return table.Flush()
	})
}
