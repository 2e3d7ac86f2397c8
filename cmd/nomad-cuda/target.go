package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/posener/complete"

	"github.com/nomad-cuda/nomad-cuda/health/fleet"
	"github.com/nomad-cuda/nomad-cuda/health/monitor"
	"github.com/nomad-cuda/nomad-cuda/operator"
)

const (
	targetOperands = "NODE [GPU]"
	aboutTargets   = `NODE is a node's name, or the start of its id. GPU is an index, as status shows it, or the start of
a UUID. The start of a UUID, such as GPU-822f, also does in place of both.`
)

// scope is the nodes that a command can see.
type scope struct {
	operator.Source
	nodes []operator.Node
	// self is set if the user named no node, but meant this one.
	self bool
	// outage is why the scope is this node alone, unasked.
	outage error
}

// scopeFlags declares the options that choose a scope, and returns its opener.
// Without Consul, a command on a node still sees that node.
func scopeFlags(flags *flag.FlagSet) func(context.Context, console) (scope, error) {
	self := flags.Bool("self", false, "Mean the node that this runs on, without Consul. NODE is then left out.")
	consulFlags(flags)
	stateDirFlag(flags)
	return func(ctx context.Context, c console) (scope, error) {
		here := operator.Self{Remote: monitor.NewRemote(stateDir())}
		if *self {
			s, err := openScope(ctx, c, here)
			s.self = true
			return s, err
		}
		client, err := consulClient()
		if err != nil {
			return scope{}, err
		}
		s, err := openScope(ctx, c, operator.Fleet{Client: client})
		if err == nil || errors.Is(err, fleet.ErrForbidden) || ctx.Err() != nil {
			return s, err
		}
		local, errLocal := openScope(ctx, c, here)
		if errLocal != nil {
			return s, fmt.Errorf("%w; set CONSUL_HTTP_ADDR, or run this on the node as its agent's user", err)
		}
		local.outage = err
		return local, nil
	}
}

func openScope(ctx context.Context, c console, source operator.Source) (scope, error) {
	nodes, warnings, err := source.Nodes(ctx)
	for _, warning := range warnings {
		c.err.Line("Warning: %s", warning)
	}
	return scope{Source: source, nodes: nodes}, err
}

// target reads a command's operands.
func (s scope) target(c console, operands []string) (target operator.Target, err error) {
	switch {
	case s.self && len(operands) > 1:
		return target, errors.New("with -self, name only a GPU")
	case s.self:
		return operator.FindOn(s.nodes[0], operands)
	case len(operands) == 0:
		return target, errors.New("name a node, or use -self")
	}
	target, err = operator.Find(s.nodes, operands)
	switch {
	case s.outage != nil && err != nil:
		return target, fmt.Errorf("%w; only this node is known without it, and %w", s.outage, err)
	case err != nil:
		return target, fmt.Errorf("%w; nomad-cuda status lists them", err)
	}
	s.warnOfOutage(c)
	return target, nil
}

func (s scope) warnOfOutage(c console) {
	if s.outage != nil {
		c.err.Line("Warning: using this node's own driver only: %v", s.outage)
	}
}

// predictTarget completes a node's name, and after one its GPUs.
func predictTarget(args complete.Args) (options []string) {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	client, err := consulClient()
	if err != nil {
		return nil
	}
	nodes, _, _ := client.Nodes(ctx)
	for _, node := range nodes {
		options = append(options, node.Name)
	}
	if node, err := fleet.FindNode(nodes, args.LastCompleted); err == nil {
		options = nil
		for index, gpu := range node.GPUs {
			options = append(options, strconv.Itoa(index), gpu.ID)
		}
	}
	// The shell would take any other character as its own.
	plain := regexp.MustCompile(`^[\w.-]+$`)
	return slices.DeleteFunc(options, func(option string) bool { return !plain.MatchString(option) })
}
