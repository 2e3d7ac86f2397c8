package solver

import (
	"math"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
)

// The method's constants, as cuPDLPx sets them.
const (
	stepFraction  = 0.998
	checkInterval = 200

	sufficientDecay = 0.2
	necessaryDecay  = 0.5
	maxEpochShare   = 0.36

	proportionalGain = 0.99
	integralGain     = 0.01
	integralMemory   = 0.3
)

// schedule decides the step sizes and the restarts. It is all the state that
// the method has outside the back end's vectors.
type schedule struct {
	// The primal step is eta/weight and the dual step eta*weight.
	eta, weight float64
	// total counts all steps, and epoch those since the last restart.
	total, epoch int
	// The fixed-point error at the epoch's first step and at its last check.
	firstError, lastError float64

	integral                  float64
	bestWeight, bestImbalance float64
}

func newSchedule(norm float64) *schedule {
	return &schedule{
		eta: stepFraction / norm, weight: 1, lastError: math.Inf(1),
		bestWeight: 1, bestImbalance: math.Inf(1),
	}
}

// next returns the steps up to the next measurement, which is an epoch's first
// step or a check.
func (s *schedule) next() backend.Steps {
	steps := backend.Steps{Tau: s.eta / s.weight, Sigma: s.eta * s.weight, First: s.epoch, Count: 1}
	if s.epoch > 0 {
		steps.Count = checkInterval - s.epoch%checkInterval
	}
	return steps
}

// fixedPointError is the length of the last step in the norm in which PDHG
// contracts. It is NaN where that is no norm, because eta is too large.
func (s *schedule) fixedPointError(m backend.Measures) float64 {
	const underflow = 1e-250 // below this, the sums have lost too much to be judged
	lengths := s.weight*m.StepX + m.StepY/s.weight
	if lengths < underflow {
		return 0
	}
	return math.Sqrt(lengths + 2*s.eta*m.Coupling)
}

// restartDue takes the fixed-point error at a check.
func (s *schedule) restartDue(e float64) bool {
	rose := e > s.lastError
	s.lastError = e
	return e <= sufficientDecay*s.firstError ||
		(e <= necessaryDecay*s.firstError && rose) ||
		float64(s.epoch) >= maxEpochShare*float64(s.total)
}

// restart begins an epoch, with a weight steered towards the ratio of the
// distances that y and x travelled in the last one.
func (s *schedule) restart(m backend.Measures, q Quality) {
	s.epoch, s.lastError = 0, math.Inf(1)

	x, y, balance := math.Sqrt(m.DriftX), math.Sqrt(m.DriftY), q.DualResidual/q.PrimalResidual
	within := func(v, low, high float64) bool { return v > low && v < high }
	if within(x, 1e-16, 1e12) && within(y, 1e-16, 1e12) && within(balance, 1e-8, 1e8) {
		miss := math.Log(y / (s.weight * x))
		s.integral = integralMemory*s.integral + miss
		s.weight *= math.Exp(proportionalGain*miss + integralGain*s.integral)
	} else {
		s.weight, s.integral = s.bestWeight, 0
	}
	if imbalance := math.Abs(math.Log10(balance)); imbalance < s.bestImbalance {
		s.bestWeight, s.bestImbalance = s.weight, imbalance
	}
}
