package solver

import (
	"testing"

	"github.com/nomad-cuda/nomad-cuda/solver/internal/backend"
)

func TestALopsidedRestartGoesBackToTheBestWeightOnce(t *testing.T) {
	s := newSchedule(1)
	s.Weight, s.BestWeight, s.BestImbalance = 1e-3, 1e-10, 1
	drift, lopsided := backend.Measures{DriftX: 1, DriftY: 1}, Quality{PrimalResidual: 1e5, DualResidual: 1e-5}
	if s.restart(drift, lopsided); s.Weight != 1e-10 {
		t.Errorf("the weight is %g, and not the best one", s.Weight)
	}
	if s.restart(drift, lopsided); s.Weight < 0.1 {
		t.Errorf("the weight is %g, though x and y travel alike", s.Weight)
	}
}
