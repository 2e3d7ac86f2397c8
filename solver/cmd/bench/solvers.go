package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// contender is a solver with its settings. For nomad-cuda, highsSolver is empty.
type contender struct {
	name, highsSolver string
	threads           int
	presolve          bool
}

var (
	ours           = contender{"nomad-cuda", "", 1, true}
	oursOnTwo      = contender{"nomad-cuda, 2 threads", "", 2, true}
	pdlp           = contender{"pdlp", "pdlp", 1, false}
	hipdlp         = contender{"hipdlp", "hipdlp", 1, false}
	pdlpPresolve   = contender{"pdlp, presolve", "pdlp", 1, true}
	hipdlpPresolve = contender{"hipdlp, presolve", "hipdlp", 1, true}
	highsDefault   = contender{"HiGHS default", "choose", 1, true}
)

type settings struct {
	tolerance float64
	limit     time.Duration
}

// outcome is one run. Seconds is the solver's own wall time, without reading.
type outcome struct {
	Status     string  `json:"status"`
	Objective  float64 `json:"objective"`
	Iterations int     `json:"iterations"`
	Seconds    float64 `json:"seconds"`
	// These are the whole process's.
	wall, cpu time.Duration
	peakBytes int64
}

func (b *bench) solve(ctx context.Context, c contender, s settings, path string) (o outcome, err error) {
	// Neither solver looks at the clock in all of its phases.
	limited, cancel := context.WithTimeout(ctx, 2*s.limit+2*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(limited, b.nomadCUDA, "solve", "-json", "-backend=cpu", fmt.Sprint("-threads=", c.threads),
		fmt.Sprint("-presolve=", c.presolve), fmt.Sprint("-tolerance=", s.tolerance), fmt.Sprint("-time-limit=", s.limit), path)
	if c.highsSolver != "" {
		options := path + ".options"
		if err := os.WriteFile(options, []byte(highsOptions(c, s)), 0o600); err != nil {
			return o, err
		}
		cmd = exec.CommandContext(limited, b.highs, "--options_file", options, path)
		cmd.Dir = b.scratch // it writes a log there
	}
	started := time.Now()
	out, err := cmd.Output()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		return o, errors.Join(err, ctx.Err())
	}
	o.wall, o.cpu = time.Since(started), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	o.peakBytes = cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss << 10
	if c.highsSolver != "" {
		o.parseHiGHS(string(out)) // its exit status is not 0 at a time limit
		return o, nil
	}
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		return o, fmt.Errorf("%s: %w\n%s", path, err, failure.Stderr)
	}
	return o, json.Unmarshal(out, &o)
}

func highsOptions(c contender, s settings) string {
	if c == highsReader {
		return "solver=simplex\nthreads=1\npresolve=off\nsimplex_iteration_limit=0\n"
	}
	text := fmt.Sprintf("solver=%s\nthreads=%d\ntime_limit=%.9f\n", c.highsSolver, c.threads, s.limit.Seconds())
	if c != highsDefault {
		text += fmt.Sprintf("kkt_tolerance=%g\n", s.tolerance)
	}
	if !c.presolve {
		text += "presolve=off\n"
	}
	return text
}

var highsLine = regexp.MustCompile(`(?m)^(Model status|Objective value|HiGHS run time|\w+ +iterations) *: *(.+)$`)

func (o *outcome) parseHiGHS(log string) {
	o.Status = "failed"
	for _, line := range highsLine.FindAllStringSubmatch(log, -1) {
		number, _ := strconv.ParseFloat(line[2], 64)
		switch line[1] {
		case "Model status":
			o.Status = strings.ReplaceAll(strings.ToLower(line[2]), " ", "_")
		case "Objective value":
			o.Objective = number
		case "HiGHS run time":
			o.Seconds = number
		default:
			o.Iterations += int(number)
		}
	}
}
