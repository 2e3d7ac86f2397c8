package solver

import (
	"context"
	"math"
	"math/bits"
	"time"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
)

// maxMisses is how often a presolved model's optimum may fail to be the whole
// model's before presolve is given up.
const maxMisses = 50

// Presolve is also given up once the distance from optimality has not halved in
// stallSteps, nor in stallFactor times the steps that came before them.
const (
	stallSteps  = 200_000
	stallFactor = 10
)

// headway is the last step at which a stage halved its distance from optimality.
type headway struct {
	step     int64
	distance float64
}

// stalled takes the quality at a check.
func (h *headway) stalled(step int64, q Quality) bool {
	if distance := max(q.PrimalResidual, q.DualResidual, q.Gap); h.step == 0 || distance < h.distance/2 {
		*h = headway{step: step, distance: distance}
	}
	return step-h.step > max(stallSteps, stallFactor*h.step)
}

// iterate runs the method on the loaded problem until it reaches a verdict, or
// gives up presolve and returns no status.
func (r *run) iterate(ctx context.Context, scaled *scaledModel, s *schedule) (Status, *Solution, error) {
	// Residuals are relative to the whole model, whatever presolve removed.
	norms, misses := normsOf(r.problem.model.Rows, r.problem.model.Cost), 0
	tolerance := r.problem.stage.tolerance(r.config.Tolerance)
	var best headway
	for {
		steps := s.next()
		if r.scaled == nil {
			steps.Count = 1 // so that there is a candidate before a cancel needs one
		}
		m, e, err := r.advance(ctx, s, steps)
		if err != nil {
			return "", nil, err
		}
		r.scaled, r.schedule = scaled, s
		if s.Epoch == 1 {
			s.FirstError = e
		}
		if !s.checkDue() {
			continue
		}

		reported := r.scaled.figures(m)
		quality := reported.quality(scaled.source, norms)
		if r.config.Progress != nil {
			r.config.Progress(Progress{Quality: quality, Iterations: r.iterations, Elapsed: time.Since(r.started)})
		}
		// Each doubling of the steps is audited whatever is reported, or hardware
		// that computes nonsense could iterate for ever.
		if met := quality.meets(tolerance); met || bits.OnesCount64(uint64(s.Total/earlyInterval)) == 1 {
			audited, err := r.audit(ctx, reported)
			if err != nil {
				return "", nil, err
			}
			if met {
				solution, err := r.restore(ctx, audited)
				if err != nil || solution.meets(tolerance) {
					return Optimal, solution, err
				}
				if misses++; misses == maxMisses && r.problem.reduction != nil {
					return "", nil, nil
				}
			}
		}
		if s.Total%checkInterval == 0 {
			if status, err := r.findCertificate(ctx, backend.Ray(s.Total/checkInterval%backend.Rays)); status != "" || err != nil {
				return status, nil, err
			}
		}
		if r.problem.reduction != nil && best.stalled(s.Total, quality) {
			return "", nil, nil
		}
		if s.restartDue(e) {
			s.restart(m, quality)
			if err := r.backend.Restart(); err != nil {
				return "", nil, err
			}
		}
		if r.checkpointDue() {
			if err := r.saveCheckpoint(ctx); err != nil {
				return "", nil, err
			}
		}
	}
}

// advance takes the next run of steps, and returns the measures and the
// fixed-point error at its end.
func (r *run) advance(ctx context.Context, s *schedule, steps backend.Steps) (backend.Measures, float64, error) {
	taken, err := r.backend.Iterate(ctx, steps)
	r.iterations += taken
	s.Total += int64(taken)
	s.Epoch += int64(taken)
	if err != nil {
		return backend.Measures{}, 0, err
	}
	m, err := r.backend.Measure(ctx)
	if err != nil {
		return m, 0, err
	}
	e := s.fixedPointError(m)
	if !finite(e + m.PrimalResidual + m.DualResidual + m.PrimalObjective + m.DualObjective + m.DriftX + m.DriftY) {
		return m, 0, wrongResult(r.backend, errDiverged)
	}
	return m, e, nil
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
