//go:build e2e

package chaos_test

import (
	"testing"

	"github.com/nomad-cuda/nomad-cuda/e2e/chaos"
	"github.com/nomad-cuda/nomad-cuda/e2e/chaos/check"
	"github.com/nomad-cuda/nomad-cuda/e2e/lab/labtest"
)

func TestAShortRunBreaksNoPromise(t *testing.T) {
	// Fifteen faults are one deck, so every kind comes.
	plan, err := chaos.NewPlan(1, 40, 15, chaos.Possible(chaos.Kinds()))
	if err != nil {
		t.Fatal(err)
	}
	dir := labtest.Dir(t)
	records, err := chaos.Run(t.Context(), chaos.Config{Plan: plan, Dir: dir, Patience: chaos.DefaultPatience, Logf: t.Logf})
	if err != nil {
		t.Fatal(err)
	}
	t.Log(check.Count(records))
	if violations := check.All(records); len(violations) > 0 {
		t.Error(chaos.Explain(records, violations))
	}
}
