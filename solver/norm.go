package solver

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
)

const (
	maxPowerSteps  = 400
	powerTolerance = 1e-4
	// nearBound is an estimate so near to normBound that more steps cannot pay.
	nearBound = 0.985
	// unconvergedMargin is added to an estimate that maxPowerSteps did not settle.
	unconvergedMargin = 0.01
	// minNorm keeps the step finite for a matrix too small for scaling to lift.
	minNorm = 1e-3
)

// estimateNorm estimates the spectral norm of the loaded matrix, from below, by
// power iteration on AA'.
func estimateNorm(ctx context.Context, b Backend, rows int) (float64, error) {
	random := rand.New(rand.NewPCG(1, 1)) // seeded, so that solves repeat
	q := make([]float64, rows)
	squaredNorm := 0.0
	for i := range q {
		q[i] = random.NormFloat64()
		squaredNorm += q[i] * q[i]
	}
	if err := b.StartPower(q); err != nil {
		return 0, err
	}
	var eigenvalue float64
	for step := range maxPowerSteps {
		power, err := b.PowerStep(ctx, 1/math.Sqrt(squaredNorm))
		if err != nil {
			return 0, err
		}
		eigenvalue, squaredNorm = power.Rayleigh, power.SquaredNorm
		if possible := eigenvalue <= 2*normBound && squaredNorm <= 2*normBound; !possible {
			return 0, wrongResult(b, fmt.Errorf("step %d of the norm estimate gave %g, above the bound of %g", step+1, eigenvalue, normBound))
		}
		// For a unit q, this is the square of |AA'q - eigenvalue q|, relatively.
		if squaredNorm-eigenvalue*eigenvalue <= powerTolerance*powerTolerance*squaredNorm {
			return math.Sqrt(max(eigenvalue, minNorm*minNorm)), nil
		}
		if eigenvalue >= nearBound*nearBound {
			return normBound, nil
		}
	}
	return min(math.Sqrt(max(eigenvalue, minNorm*minNorm))*(1+unconvergedMargin), normBound), nil
}
