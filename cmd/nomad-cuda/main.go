// Command nomad-cuda is both Nomad plugins, the operator's CLI and the solver.
package main

import (
	"os"

	"github.com/hashicorp/cli"

	"github.com/nomad-cuda/nomad-cuda/internal/version"
)

func main() {
	os.Exit(run(os.Args[1:], streams{in: os.Stdin, out: os.Stdout, err: os.Stderr}))
}

func run(args []string, s streams) int {
	app := cli.CLI{
		Name:        "nomad-cuda",
		Version:     version.Version,
		Args:        args,
		Commands:    commands(s),
		HelpWriter:  s.out,
		ErrorWriter: s.err,
	}
	code, err := app.Run()
	if err != nil {
		return s.fail(err)
	}
	return code
}

func commands(s streams) map[string]cli.CommandFactory {
	factories := map[string]cli.CommandFactory{}
	for name, command := range map[string]cli.Command{
		// one line a command
		"solve":   solveCommand{s},
		"explain": explainCommand{s},
	} {
		factories[name] = func() (cli.Command, error) { return command, nil }
	}
	return factories
}
