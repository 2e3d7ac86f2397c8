package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nomad-cuda/nomad-cuda/solver"
	"github.com/nomad-cuda/nomad-cuda/solver/options"
)

// solveReport is the result as -json prints it. The figures of the point are
// null when there is none.
type solveReport struct {
	Status         solver.Status   `json:"status"`
	Objective      *float64        `json:"objective"`
	Iterations     int             `json:"iterations"`
	ResumedFrom    int             `json:"resumed_from"`
	Seconds        float64         `json:"seconds"`
	Backend        options.Backend `json:"backend"`
	Device         string          `json:"device"`
	PrimalResidual *float64        `json:"primal_residual"`
	DualResidual   *float64        `json:"dual_residual"`
	Gap            *float64        `json:"gap"`
}

func newSolveReport(backend solver.Backend, result solver.Result) solveReport {
	r := solveReport{
		Status: result.Status, Iterations: result.Iterations, ResumedFrom: result.ResumedFrom, Seconds: result.Elapsed.Seconds(),
		Backend: backend.Kind(), Device: backend.Device(),
	}
	if s := result.Solution; s != nil {
		r.Objective, r.PrimalResidual, r.DualResidual, r.Gap = &s.Objective, &s.PrimalResidual, &s.DualResidual, &s.Gap
	}
	return r
}

func (r solveReport) print(out io.Writer, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(out).Encode(r)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "Status     = %s\n", r.Status)
	if r.Objective != nil {
		fmt.Fprintf(&text, "Objective  = %.10g\n", *r.Objective)
		fmt.Fprintf(&text, "Residuals  = primal %.1e, dual %.1e, gap %.1e\n", *r.PrimalResidual, *r.DualResidual, *r.Gap)
	}
	fmt.Fprintf(&text, "Iterations = %d\nSeconds    = %.3f\n", r.Iterations, r.Seconds)
	if r.Backend != "" {
		fmt.Fprintf(&text, "Back end   = %s, on %s\n", r.Backend, r.Device)
	}
	_, err := io.WriteString(out, text.String())
	return err
}

// progressLog prints the first check, and then at intervals that grow from a
// second to a minute, so that a long solve keeps a short log.
type progressLog struct {
	out  io.Writer
	next time.Duration
}

func (l *progressLog) print(p solver.Progress) {
	if p.Elapsed < l.next {
		return
	}
	if l.next == 0 {
		fmt.Fprintf(l.out, "%10s %9s %17s %9s %9s %9s\n", "Iteration", "Seconds", "Objective", "Primal", "Dual", "Gap")
	}
	l.next = p.Elapsed + min(max(p.Elapsed/10, time.Second), time.Minute)
	fmt.Fprintf(l.out, "%10d %9.2f %17.9e %9.1e %9.1e %9.1e\n",
		p.Iterations, p.Elapsed.Seconds(), p.Objective, p.PrimalResidual, p.DualResidual, p.Gap)
}
