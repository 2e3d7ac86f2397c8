package solver

import (
	"context"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
)

const (
	// rayTolerance does not follow the user's tolerance: a loose optimum is
	// still useful, and a wrong verdict is not.
	rayTolerance = 1e-8
	// maxViolationPerGain keeps a slight gain from resting on a violation of its
	// own size. A ray within it rules out every scaled point whose 1-norm is
	// below its inverse.
	maxViolationPerGain = 1e-6
)

func proves(s backend.RayScore) bool {
	return s.Gain > rayTolerance*s.Terms && s.Violation <= rayTolerance*s.Scale && s.Violation <= maxViolationPerGain*s.Gain
}

// findCertificate returns Infeasible or Unbounded if the direction is a ray that
// the host confirms, and otherwise no status.
func (r *run) findCertificate(ctx context.Context, ray backend.Ray) (Status, error) {
	reported, err := r.backend.ScoreRay(ctx, ray)
	if err != nil || (!proves(reported.Dual) && !proves(reported.Primal)) {
		return "", err
	}
	switch host, err := r.auditRay(reported); {
	case err != nil:
		return "", err
	case proves(host.Dual):
		return Infeasible, nil
	case proves(host.Primal):
		return Unbounded, nil
	}
	return "", nil
}

// auditRay scores the back end's last ray again. Scaling by positive factors
// keeps a proof a proof, so the host's copy of the scaled model serves.
func (r *run) auditRay(reported backend.RayScores) (host backend.RayScores, err error) {
	x, y, err := r.backend.LastRay()
	if err != nil {
		return host, err
	}
	p := &r.scaled.Problem
	for j := range x {
		x[j] = backend.AllowedDirection(x[j], p.Columns.Lower[j], p.Columns.Upper[j])
	}
	for i := range y {
		y[i] = backend.AllowedDual(y[i], p.Rows.Lower[i], p.Rows.Upper[i])
	}
	host.AddRows(p, x, y, 0, len(y))
	host.AddColumns(p, x, y, 0, len(x))

	// The dual gain is left out: a product that rounds to the other side of zero
	// prices another bound, which may be of any size.
	return host, r.compare(
		comparison{"dual ray violation", reported.Dual.Violation, host.Dual.Violation, host.Dual.Scale},
		comparison{"primal ray violation", reported.Primal.Violation, host.Primal.Violation, host.Primal.Scale},
		comparison{"primal ray gain", reported.Primal.Gain, host.Primal.Gain, host.Primal.Terms},
	)
}
