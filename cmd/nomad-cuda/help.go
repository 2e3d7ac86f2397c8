package main

import (
	"flag"
	"fmt"
	"regexp"
	"strings"

	"github.com/posener/complete"
)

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
	parts := []string{"Usage: " + c.usage() + "\n"}
	for paragraph := range strings.SplitSeq(c.about, "\n\n") {
		parts = append(parts, wrap(paragraph, "  "))
	}
	if own.Len() > 0 {
		parts = append(parts, "Options:\n"+own.String())
	}
	return strings.TrimSpace(strings.Join(append(parts, "General options:\n"+general.String()), "\n"))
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

func (c command) AutocompleteFlags() complete.Flags { return flagsIn(c.Help()) }

func (solveCommand) AutocompleteArgs() complete.Predictor { return complete.PredictFiles("*") }

func (c solveCommand) AutocompleteFlags() complete.Flags { return flagsIn(c.Help()) }

// flagsIn completes the options that a help text lists, so the two cannot differ.
func flagsIn(help string) complete.Flags {
	predictors := complete.Flags{}
	for _, match := range regexp.MustCompile(`(?m)^  (-[a-z-]+)(?:=(\S+))?$`).FindAllStringSubmatch(help, -1) {
		switch name, value := match[1], match[2]; {
		case value == "":
			predictors[name] = complete.PredictNothing
		case value == "FILE" || value == "PATH":
			predictors[name] = complete.PredictFiles("*")
		case value == "DIR":
			predictors[name] = complete.PredictDirs("*")
		case strings.Contains(value, "|"):
			predictors[name] = complete.PredictSet(strings.Split(value, "|")...)
		default:
			predictors[name] = complete.PredictAnything
		}
	}
	return predictors
}
