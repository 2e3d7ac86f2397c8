package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nomad-cuda/nomad-cuda/internal/text"
)

const (
	// runLimit leaves the rest of three minutes for stopping the tasks.
	runLimit = 165 * time.Second
	// checkLimit outlasts a probe's time-out and a cool-down together.
	checkLimit = 60 * time.Second
	maxSummary = 600
)

// check is one line of the report.
type check struct {
	name string
	// needs names the check that must have passed for this one to run.
	needs string
	run   func(*bench, context.Context) (finding, error)
}

// finding is what a check that passed has seen.
type finding struct {
	summary string
	figures figures
}

// figures are named with their unit.
type figures map[string]float64

func found(f figures, format string, args ...any) (finding, error) {
	return finding{fmt.Sprintf(format, args...), f}, nil
}

// skipError says why a check has no chance to pass or fail.
type skipError struct{ error }

// allChecks lists those that do no harm first, so that they meet a fresh GPU.
func allChecks() []check {
	return slices.Concat(
		[]check{
			{"inventory", "", (*bench).checkInventory},
			{"idle", "inventory", (*bench).checkIdle},
			{"probe", "idle", (*bench).checkProbe},
			{"solve/example", "probe", (*bench).checkExampleModel},
			{"solve/generated", "probe", (*bench).checkGeneratedModel},
			{"solve/bandwidth", "solve/generated", (*bench).checkBandwidth},
			{"solve/cancel", "probe", (*bench).checkCancel},
		},
		faultChecks("illegal-address", (*bench).provokeIllegalAddress),
		faultChecks("kill-solve", (*bench).killSolve),
		faultChecks("kill-kernel", (*bench).killKernel),
	)
}

// selectChecks returns those with the prefix, and all that they need.
func selectChecks(prefix string) ([]check, error) {
	var selected []check
	needed := map[string]bool{}
	for _, c := range slices.Backward(allChecks()) {
		if needed[c.name] || strings.HasPrefix(c.name, prefix) {
			selected, needed[c.needs] = slices.Insert(selected, 0, c), true
		}
	}
	if len(selected) == 0 {
		var groups []string
		for _, c := range allChecks() {
			group, _, _ := strings.Cut(c.name, "/")
			groups = append(groups, group)
		}
		return nil, fmt.Errorf("no check's name begins with %q: try %s", prefix, strings.Join(slices.Compact(groups), ", "))
	}
	return selected, nil
}

// run prints each check's line as it ends. It goes on after a failure, to learn
// all that it can from one visit to a GPU.
func (b *bench) run(ctx context.Context, lines io.Writer) report {
	ctx, cancel := context.WithTimeoutCause(ctx, runLimit, fmt.Errorf("the checks took more than %v", runLimit))
	defer cancel()
	var results []result
	passed := map[string]bool{"": true}
	for _, c := range b.checks {
		var r result
		switch {
		case ctx.Err() != nil:
			r = result{Outcome: skip, Summary: context.Cause(ctx).Error()}
		case !passed[c.needs]:
			r = result{Outcome: skip, Summary: "needs " + c.needs}
		default:
			r = b.runOne(ctx, c)
		}
		r.Name, r.Summary = c.name, text.OneLine(r.Summary, maxSummary)
		passed[c.name] = r.Outcome == pass
		r.writeLine(lines, b.hardware())
		results = append(results, r)
	}
	return b.report(results)
}

func (b *bench) runOne(ctx context.Context, c check) result {
	ctx, cancel := context.WithTimeoutCause(ctx, checkLimit, fmt.Errorf("gave up after %v", checkLimit))
	defer cancel()
	began := time.Now()
	f, err := c.run(b, ctx)
	r := result{Outcome: pass, Seconds: time.Since(began).Seconds(), Summary: f.summary, Figures: f.figures}
	if err != nil {
		r.Outcome, r.Summary = fail, err.Error()
	}
	if errors.As(err, new(skipError)) {
		r.Outcome = skip
	}
	return r
}
