package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/posener/complete"

	"github.com/nomad-cuda/nomad-cuda/internal/term"
)

// The exit statuses of an operator's command, beside 0.
const (
	// exitError means that the command could not do its work.
	exitError = 1
	// exitBadNews means that it did, and the answer is not the one hoped for.
	exitBadNews = 2
	// exitInterrupted is what a shell reports after SIGINT.
	exitInterrupted = 130
)

// errBadNews is for a command that has already printed the news.
var errBadNews = errors.New("bad news")

// command is an operator's command. Its help and its completion are derived from
// its flags, whose usage texts name their value in backquotes.
type command struct {
	streams
	// name is as it is typed, and operands as the usage line shows them.
	name, operands  string
	synopsis, about string
	// minArgs and maxArgs bound the operands.
	minArgs, maxArgs int
	// predict completes the operands.
	predict complete.Predictor
	// define declares the flags, and returns what to do once they are parsed.
	define func(*flag.FlagSet) action
}

// action is a command's work. Its context ends at the first SIGINT or SIGTERM;
// a second one ends the process.
type action func(ctx context.Context, c console, args []string) error

// console is where a command prints: results to out, progress and warnings to err.
type console struct{ out, err *term.Printer }

func (c command) flags() (flags *flag.FlagSet, run action, noColor *bool) {
	flags = flag.NewFlagSet(c.name, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags, c.define(flags), flags.Bool("no-color", false, "Use no colour, even on a terminal.")
}

func (c command) usage() string {
	return strings.TrimSpace("nomad-cuda " + c.name + " [options] " + c.operands)
}

func (c command) Synopsis() string { return c.synopsis }

func (c command) Help() string {
	var own, general strings.Builder
	flags, _, _ := c.flags()
	flags.VisitAll(func(f *flag.Flag) {
		section := &own
		if _, connects := f.Value.(variableFlag); connects || f.Name == "no-color" {
			section = &general
		}
		value, usage := flag.UnquoteUsage(f)
		fmt.Fprintf(section, "\n  %s\n%s", strings.TrimSuffix("-"+f.Name+"="+value, "="), wrap(usage, "    "))
	})
	help := "Usage: " + c.usage() + "\n"
	for paragraph := range strings.SplitSeq(c.about, "\n\n") {
		help += "\n" + wrap(paragraph, "  ")
	}
	if own.Len() > 0 {
		help += "\nOptions:\n" + own.String()
	}
	return strings.TrimSpace(help + "\nGeneral options:\n" + general.String())
}

// wrap fills lines of 80 columns. A paragraph that begins with a space is an
// example, and keeps its lines.
func wrap(paragraph, indent string) string {
	const width = 80
	if strings.HasPrefix(paragraph, " ") {
		return indent + strings.ReplaceAll(paragraph, "\n", "\n"+indent) + "\n"
	}
	var lines []string
	for word := range strings.FieldsSeq(paragraph) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, indent+word)
		}
	}
	return strings.Join(lines, "\n") + "\n"
}

func (c command) AutocompleteArgs() complete.Predictor { return c.predict }

func (c command) AutocompleteFlags() complete.Flags {
	predictors := complete.Flags{}
	flags, _, _ := c.flags()
	flags.VisitAll(func(f *flag.Flag) {
		switch value, _ := flag.UnquoteUsage(f); value {
		case "":
			predictors["-"+f.Name] = complete.PredictNothing
		case "FILE":
			predictors["-"+f.Name] = complete.PredictFiles("*")
		case "DIR":
			predictors["-"+f.Name] = complete.PredictDirs("*")
		default:
			predictors["-"+f.Name] = complete.PredictAnything
		}
	})
	return predictors
}

func (c command) Run(args []string) int {
	flags, run, noColor := c.flags()
	err := c.parse(flags, args)
	console := console{term.NewPrinter(c.out, *noColor), term.NewPrinter(c.err, *noColor)}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	if err == nil {
		err = run(ctx, console, flags.Args())
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errBadNews):
		return exitBadNews
	case ctx.Err() != nil && errors.Is(err, context.Canceled):
		return exitInterrupted
	default:
		console.err.Line("Error: %v", err)
		return exitError
	}
}

func (c command) parse(flags *flag.FlagSet, args []string) error {
	if err := flags.Parse(args); err != nil {
		return fmt.Errorf("%w; see nomad-cuda %s -help", err, c.name)
	}
	for _, operand := range flags.Args()[min(1, flags.NArg()):] {
		if name, _, _ := strings.Cut(strings.TrimLeft(operand, "-"), "="); strings.HasPrefix(operand, "-") && flags.Lookup(name) != nil {
			return fmt.Errorf("options come first: put -%s before %q", name, flags.Arg(0))
		}
	}
	if flags.NArg() < c.minArgs || flags.NArg() > c.maxArgs {
		return fmt.Errorf("wrong number of arguments; usage: %s", c.usage())
	}
	return nil
}

func jsonFlag(flags *flag.FlagSet) *bool { return flags.Bool("json", false, "Print JSON.") }
