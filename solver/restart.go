package solver

import (
	"math"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
	"github.com/nomad-cuda/nomad-cuda/solver/internal/checkpoint"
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

// These are additions to cuPDLPx.
const (
	// Checks come sooner at first, while the weight is far off and a restart gains most.
	earlyInterval = 50
	earlySteps    = 20 * checkInterval
	// The weight also leans towards the residual that lags, by a bounded amount.
	balanceGain  = 0.1
	maxImbalance = 5
)

// schedule decides the step sizes and the restarts. It is all the state that
// the method has outside the back end's vectors.
type schedule checkpoint.Schedule

func newSchedule(norm float64) *schedule {
	return &schedule{
		Eta: stepFraction / norm, Weight: 1, LastError: math.Inf(1),
		BestWeight: 1, BestImbalance: math.Inf(1),
	}
}

// next returns the steps up to the next measurement, which is an epoch's first
// step or a check.
func (s *schedule) next() backend.Steps {
	steps := backend.Steps{Tau: s.Eta / s.Weight, Sigma: s.Eta * s.Weight, First: int(s.Epoch), Count: 1}
	if s.Epoch > 0 {
		steps.Count = int(s.interval() - s.Total%s.interval())
	}
	return steps
}

func (s *schedule) interval() int64 {
	if s.Total < earlySteps {
		return earlyInterval
	}
	return checkInterval
}

func (s *schedule) checkDue() bool { return s.Total%s.interval() == 0 }

// fixedPointError is the length of the last step in the norm in which PDHG
// contracts. It is NaN where that is no norm, because eta is too large.
func (s *schedule) fixedPointError(m backend.Measures) float64 {
	const underflow = 1e-250 // below this, the sums have lost too much to be judged
	lengths := s.Weight*m.StepX + m.StepY/s.Weight
	if lengths < underflow {
		return 0
	}
	return math.Sqrt(lengths + 2*s.Eta*m.Coupling)
}

// restartDue takes the fixed-point error at a check.
func (s *schedule) restartDue(e float64) bool {
	rose := e > s.LastError
	s.LastError = e
	return e <= sufficientDecay*s.FirstError ||
		(e <= necessaryDecay*s.FirstError && rose) ||
		float64(s.Epoch) >= maxEpochShare*float64(s.Total)
}

// restart begins an epoch, with a weight steered towards the ratio of the
// distances that y and x travelled in the last one.
func (s *schedule) restart(m backend.Measures, q Quality) {
	s.Epoch, s.LastError = 0, math.Inf(1)

	x, y, balance := math.Sqrt(m.DriftX), math.Sqrt(m.DriftY), q.DualResidual/q.PrimalResidual
	within := func(v, low, high float64) bool { return v > low && v < high }
	// Going back to the best weight cannot mend an imbalance that arose under it.
	stuck := s.Weight == s.BestWeight && within(balance, 0, math.Inf(1))
	if within(x, 1e-16, 1e12) && within(y, 1e-16, 1e12) && (stuck || within(balance, 1e-8, 1e8)) {
		miss := math.Log(y/(s.Weight*x)) - balanceGain*backend.Clamp(math.Log(balance), -maxImbalance, maxImbalance)
		s.Integral = integralMemory*s.Integral + miss
		s.Weight *= math.Exp(proportionalGain*miss + integralGain*s.Integral)
	} else {
		s.Weight, s.Integral = s.BestWeight, 0
	}
	if imbalance := math.Abs(math.Log10(balance)); imbalance < s.BestImbalance {
		s.BestWeight, s.BestImbalance = s.Weight, imbalance
	}
}
