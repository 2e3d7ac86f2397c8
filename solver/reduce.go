package solver

import (
	"context"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/presolve"
	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// stage says which of a run's problems is being solved. Checkpoints hold these numbers.
type stage int64

const (
	presolvedStage stage = iota
	originalStage
	feasibilityStage
)

// tolerance returns what the stage has to reach. A feasible point is half of the
// verdict "unbounded", so it is held to at least the standard of the other half.
func (s stage) tolerance(users float64) float64 {
	if s == feasibilityStage {
		return min(users, rayTolerance)
	}
	return users
}

// problem is a model to solve, perhaps by way of a smaller one.
type problem struct {
	stage     stage
	model     *lp.Model
	reduction *presolve.Reduction
}

func (p problem) reduced() *lp.Model {
	if p.reduction != nil {
		return p.reduction.Model
	}
	return p.model
}

// optimiseReduced returns an optimum of the run's model that was found by way of
// presolve, or nil. Any other verdict has to be reached on the model itself,
// since presolve rounds.
func (r *run) optimiseReduced(ctx context.Context) (*Solution, error) {
	if r.config.SkipPresolve || r.checkpoints.isPast(presolvedStage) {
		return nil, nil
	}
	reduction, err := presolve.Reduce(ctx, r.model)
	if reduction == nil || plainlyInfeasible(reduction.Model) || hasRunawayColumn(reduction.Model) {
		return nil, err
	}
	m := reduction.Model
	r.log("Presolved: %d rows, %d columns, %d nonzeros", m.Rows.Len(), m.Columns.Len(), len(m.A.Value))
	status, solution, err := r.optimise(ctx, problem{stage: presolvedStage, model: r.model, reduction: reduction})
	if err != nil || (status == Optimal && solution.meets(r.config.Tolerance)) {
		return solution, err
	}
	r.log("The presolved model gave no optimum; solving the model as it is")
	return nil, nil
}

// restore takes over a point of the problem's reduced model, and evaluates it on
// the whole model.
func (r *run) restore(ctx context.Context, e evaluation) (*Solution, error) {
	if reduction := r.problem.reduction; reduction != nil {
		var err error
		if e, err = evaluate(ctx, r.problem.model, reduction.Restore(e.point)); err != nil {
			return nil, err
		}
	}
	return e.solution(r.config.Tolerance), nil
}
