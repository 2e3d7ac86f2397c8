package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nomad-cuda/nomad-cuda/health/fleet"
	"github.com/nomad-cuda/nomad-cuda/internal/term"
	"github.com/nomad-cuda/nomad-cuda/internal/text"
)

func limitsCommand() command {
	return command{
		name: "limits", operands: "[NODE]", maxArgs: 1,
		synopsis: "Read or set the nodes' failure limits",
		about: `Shows the overrides in Consul, and each node's limit as it is in force, with its count.
With an option that changes a limit, it edits the override of NODE, or else the fleet's, and leaves the other fields as they are.

  nomad-cuda limits -failures 5 -cooldown 2m
  nomad-cuda limits -failures 0 gpu-17
  nomad-cuda limits -clear all gpu-17

Reading exits with 2 if an override is malformed.`,
		define: func(flags *flag.FlagSet) action {
			consulFlags(flags)
			change, asJSON := overrideFlags(flags), jsonFlag(flags)
			return func(ctx context.Context, c console, args []string) error {
				if err := change.Validate(); err != nil {
					return err
				}
				consul, err := consulClient()
				if err != nil {
					return err
				}
				limits, node, err := readLimits(ctx, c, consul, args)
				if err != nil {
					return err
				}
				if *change == (fleet.OverrideChange{}) {
					return limits.print(c.out, *asJSON)
				}
				return changeLimits(ctx, c, consul, node, *change, *asJSON)
			}
		},
	}
}

func overrideFlags(flags *flag.FlagSet) *fleet.OverrideChange {
	change := new(fleet.OverrideChange)
	flags.Func("failures", "Close a node once this `NUMBER` of different jobs have failed there in a row; 0 is no limit.", func(s string) error {
		n, err := strconv.Atoi(s)
		if err != nil {
			return errors.New("it must be a whole number")
		}
		change.Set.Failures = &n
		return nil
	})
	span := func(field *string) func(string) error {
		return func(s string) error {
			if s == "" {
				return errors.New("it must be a duration, such as 10m")
			}
			*field = s
			return nil
		}
	}
	flags.Func("window", "The `DURATION` for which a failure counts.", span(&change.Set.Window))
	flags.Func("cooldown", "The `DURATION` for which a node first stays closed.", span(&change.Set.Cooldown))
	flags.Func("clear", "Remove these `FIELDS` of the override: failures, window or cooldown, with commas between, or all.", func(s string) error {
		for field := range strings.SplitSeq(s, ",") {
			switch field {
			case "failures":
				change.ClearFailures = true
			case "window":
				change.ClearWindow = true
			case "cooldown":
				change.ClearCooldown = true
			case "all":
				change.ClearFailures, change.ClearWindow, change.ClearCooldown = true, true, true
			default:
				return errors.New("it must name failures, window, cooldown or all")
			}
		}
		return nil
	})
	return change
}

// limitsReport is what -json prints.
type limitsReport struct {
	Overrides []fleet.StoredOverride `json:"overrides"`
	Nodes     []nodeLimit            `json:"nodes"`
}

type nodeLimit struct {
	ID     string `json:"id"`
	Name   string `json:"name"`
	Status string `json:"status"`
	fleet.LimitRecord
}

// readLimits keeps to the node that args name, if any, and returns its name.
func readLimits(ctx context.Context, c console, consul *fleet.Client, args []string) (r limitsReport, name string, err error) {
	nodes, unreadable, err := consul.Nodes(ctx)
	if err != nil {
		return r, "", err
	}
	for _, err := range unreadable {
		c.warn(err)
	}
	overrides, err := consul.Overrides(ctx)
	if err != nil {
		return r, "", err
	}
	if len(args) > 0 {
		name = args[0]
		// An override belongs to a name, which can outlast its node or be on two.
		if name == "" || !slices.ContainsFunc(overrides, func(o fleet.StoredOverride) bool { return o.Node == name }) {
			node, err := fleet.FindNode(nodes, name)
			if err != nil {
				return r, "", err
			}
			name = node.Name
		}
	}
	r = limitsReport{[]fleet.StoredOverride{}, []nodeLimit{}}
	for _, o := range overrides {
		if name == "" || o.Node == "" || o.Node == name {
			r.Overrides = append(r.Overrides, o)
		}
	}
	for _, node := range nodes {
		if name == "" || node.Name == name {
			r.Nodes = append(r.Nodes, nodeLimit{node.ID, node.Name, node.Status, node.Limit})
		}
	}
	return r, name, nil
}

func (r limitsReport) print(out *term.Printer, asJSON bool) (err error) {
	if asJSON {
		err = out.JSON(r)
	} else {
		printOverrides(out, r.Overrides)
		var rows [][]any
		for _, n := range r.Nodes {
			rows = append(rows, []any{text.ShortID(n.ID), n.Name, n.Status, n.Count, failureLimit(n.Failures), n.Window, n.Cooldown})
		}
		out.Heading("In force")
		out.Table([]string{"ID", "Node", "Status", "Count", "Failures", "Window", "Cooldown"}, rows)
	}
	if err == nil && slices.ContainsFunc(r.Overrides, func(o fleet.StoredOverride) bool { return o.Malformed != "" }) {
		return errBadNews
	}
	return err
}

func printOverrides(out *term.Printer, overrides []fleet.StoredOverride) {
	if len(overrides) == 0 {
		out.Line("No overrides")
		return
	}
	var rows [][]any
	for _, o := range overrides {
		row := []any{"fleet", "-", cmp.Or(o.Window, "-"), cmp.Or(o.Cooldown, "-")}
		if o.Node != "" {
			row[0] = "node " + o.Node
		}
		if o.Failures != nil {
			row[1] = failureLimit(*o.Failures)
		}
		if o.Malformed != "" {
			row = append(row, term.Toned{Tone: term.Bad, Text: "malformed, so the last good value holds: " + o.Malformed})
		}
		rows = append(rows, row)
	}
	out.Table([]string{"Override", "Failures", "Window", "Cooldown"}, rows)
}

func failureLimit(n int) string {
	if n == 0 {
		return "no limit"
	}
	return fmt.Sprint(n)
}

func changeLimits(ctx context.Context, c console, consul *fleet.Client, node string, change fleet.OverrideChange, asJSON bool) error {
	if err := consul.ChangeOverride(ctx, node, change); err != nil {
		return err
	}
	overrides, err := consul.Overrides(ctx)
	if err != nil {
		return err
	}
	overrides = slices.DeleteFunc(overrides, func(o fleet.StoredOverride) bool { return o.Node != node })
	switch {
	case asJSON:
		return c.out.JSON(append(overrides, fleet.StoredOverride{Node: node})[0])
	case len(overrides) == 0:
		c.out.Line("No override is left for %s", cmp.Or(node, "the fleet"))
	default:
		printOverrides(c.out, overrides)
	}
	return nil
}
