package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hashicorp/cli"

	"github.com/nomad-cuda/nomad-cuda/health/monitor"
)

// monitorPatience bounds a command's talk with the node's driver.
const monitorPatience = 10 * time.Second

const stateDirHelp = `
  -state-dir=DIR
    The driver's state_dir. The default is ` + monitor.DefaultStateDir + `.`

type gpuCommand struct{}

func (gpuCommand) Synopsis() string { return "Show and control this node's GPUs" }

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

// onNode parses a subcommand's arguments and runs it. While the driver is away,
// it gets the stored state.
func (s streams) onNode(args []string, takesGPU bool, define func(*flag.FlagSet), run func(context.Context, localNode) error) int {
	flags := flag.NewFlagSet("gpu", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	stateDir := flags.String("state-dir", monitor.DefaultStateDir, "")
	define(flags)
	switch err := flags.Parse(args); {
	case err != nil:
		return s.fail(err)
	case takesGPU && flags.NArg() != 1:
		return s.fail(errors.New("this command takes one GPU, after its options"))
	case !takesGPU && flags.NArg() != 0:
		return s.fail(errors.New("this command takes no arguments"))
	}

	ctx, cancel := context.WithTimeout(context.Background(), monitorPatience)
	defer cancel()
	node := localNode{Remote: monitor.NewRemote(*stateDir)}
	var err error
	if node.view, err = node.View(ctx); err != nil {
		if node.view, err = node.Stored(); err != nil {
			return s.fail(fmt.Errorf("no state of a cuda driver can be read in %s: %w", *stateDir, err))
		}
		fmt.Fprintln(s.err, "Warning: the cuda driver is not running; this is its last stored state")
	}
	if takesGPU {
		node.gpu, err = findGPU(node.view.GPUs(), flags.Arg(0))
	}
	if err == nil {
		err = run(ctx, node)
	}
	if err != nil {
		return s.fail(err)
	}
	return 0
}

func findGPU(gpus []monitor.GPU, prefix string) (monitor.GPU, error) {
	var found monitor.GPU
	var ids []string
	for _, gpu := range gpus {
		_, digits, _ := strings.Cut(gpu.ID, "-")
		if prefix != "" && (strings.HasPrefix(gpu.ID, prefix) || strings.HasPrefix(digits, prefix)) {
			found, ids = gpu, append(ids, gpu.ID)
		}
	}
	switch len(ids) {
	case 0:
		return found, fmt.Errorf("this node has no GPU that starts with %q", prefix)
	case 1:
		return found, nil
	default:
		return found, fmt.Errorf("%q matches several GPUs: %s", prefix, strings.Join(ids, ", "))
	}
}

func (s streams) printJSON(value any) error {
	encoder := json.NewEncoder(s.out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
