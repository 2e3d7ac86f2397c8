package main

import (
	"context"
	"flag"
	"fmt"
	"strconv"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
	"github.com/nomad-cuda/nomad-cuda/e2e/simgpu"
)

func fault(flags *flag.FlagSet) action {
	dir := flags.String("dir", "", "the running lab's `directory`")

	return func(_ context.Context, args []string) error {
		if *dir == "" {
			return usageError("-dir is required")
		}
		if len(args) != 3 {
			return usageError(fmt.Sprintf("want a node, a GPU and a kind of fault, but got %d arguments", len(args)))
		}
		node, kind := args[0], args[2]
		gpu, err := strconv.Atoi(args[1])
		if err != nil {
			return usageError(fmt.Sprintf("GPU must be an index such as 0, not %q", args[1]))
		}
		f, err := simgpu.ParseFault(kind)
		if err != nil {
			return usageError(err.Error())
		}
		sim, err := lab.OpenSim(*dir, node)
		if err != nil {
			return err
		}
		defer sim.Close()
		if err := sim.Inject(gpu, f); err != nil {
			return fmt.Errorf("%s: %w", node, err)
		}
		fmt.Printf("%s GPU %d (%s): %s\n", node, gpu, sim.UUID(gpu), kind)
		return nil
	}
}
