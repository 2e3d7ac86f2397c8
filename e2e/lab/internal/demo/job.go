package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/nomad-cuda/nomad-cuda/internal/text"
)

// The example job, and the optimum of its model.
const (
	jobFile         = "example-hcl/solve.nomad.hcl"
	jobID, taskName = "solve", "solve"
	optimum         = 5230.0
)

const maxEvent = 400

func (d *demo) runJob(ctx context.Context) error {
	d.heading("Run a job that solves a linear program on one GPU")
	if err := d.slowDown(kernelTime); err != nil {
		return err
	}
	if _, err := d.nomad(ctx, "job", "run", jobFile); err != nil {
		return err
	}
	err := until(ctx, "the job to be placed", func(q *nomad.QueryOptions) (bool, error) {
		placed, _, err := d.lab.Nomad.Jobs().Allocations(jobID, false, q)
		if err != nil || len(placed) == 0 {
			return false, err
		}
		d.ruined = &nomad.Allocation{ID: placed[0].ID}
		return true, d.refresh(d.ruined, q)
	})
	if err != nil {
		return err
	}
	if d.victim, err = d.gpuOf(d.ruined); err != nil {
		return err
	}
	d.say("\nNomad gave it %s. The simulator slows its kernels, so that the solve lasts.", d.victim)
	return nil
}

func (d *demo) showReaction(ctx context.Context) error {
	d.heading("The task's events in Nomad, in seconds from the fault")
	err := until(ctx, "the allocation to be replaced", func(q *nomad.QueryOptions) (bool, error) {
		err := d.refresh(d.ruined, q)
		if d.ruined.ClientStatus == nomad.AllocClientStatusComplete {
			return false, unexpected(d.ruined, "on a poisoned GPU")
		}
		return d.ruined.NextAllocation != "", err
	})
	d.showEvents(d.ruined, d.victim)
	if err == nil {
		d.say("\nThe driver asks for that restart and then refuses it. This ends the allocation at\n" +
			"once, where Nomad would otherwise retry the task on the same GPU.")
	}
	return err
}

func (d *demo) showResult(ctx context.Context) error {
	d.heading("The job finishes elsewhere")
	replacement := &nomad.Allocation{ID: d.ruined.NextAllocation}
	err := until(ctx, "the new allocation to end", func(q *nomad.QueryOptions) (bool, error) {
		err := d.refresh(replacement, q)
		return replacement.ClientTerminalStatus(), err
	})
	if err != nil {
		return err
	}
	refuge, err := d.gpuOf(replacement)
	if err != nil {
		return err
	}
	d.showEvents(replacement, refuge)
	if refuge == d.victim || replacement.ClientStatus != nomad.AllocClientStatusComplete {
		return unexpected(replacement, "on "+refuge.String())
	}

	d.say("\n")
	objective, err := d.showObjective(ctx, replacement)
	if err != nil {
		return err
	}
	d.conclusion = fmt.Sprintf("The job was running again %.2f s after the fault, on %s, and reached the\n"+
		"objective %.7g, which is the model's known optimum. The GPUs were simulated.",
		replacement.TaskStates[taskName].StartedAt.Sub(d.poisonedAt).Seconds(), refuge, objective)
	return nil
}

func (d *demo) showObjective(ctx context.Context, alloc *nomad.Allocation) (float64, error) {
	// The log collector may be behind the task's state.
	err := until(ctx, "the task's log", func(q *nomad.QueryOptions) (bool, error) {
		log, _, err := d.lab.Nomad.AllocFS().Stat(alloc, "alloc/logs/"+taskName+".stdout.0", q)
		return err == nil && log.Size > 0, err
	})
	if err != nil {
		return 0, err
	}
	output, err := d.nomad(ctx, "alloc", "logs", shortID(alloc))
	if err != nil {
		return 0, err
	}
	var result struct {
		Status, Backend string
		Objective       float64
	}
	if err := json.Unmarshal([]byte(output), &result); err != nil {
		return 0, fmt.Errorf("the task's log holds no result: %w", err)
	}
	if result.Status != "optimal" || result.Backend != "cuda" || math.Abs(result.Objective-optimum) > 1e-6*optimum {
		return 0, fmt.Errorf("want the optimum %v from the cuda back end, but got status %q and objective %.7g from %q",
			optimum, result.Status, result.Objective, result.Backend)
	}
	return result.Objective, nil
}

func (d *demo) showEvents(alloc *nomad.Allocation, on gpu) {
	d.say("Allocation %s, on %s: %s", shortID(alloc), on, alloc.ClientStatus)
	if state := alloc.TaskStates[taskName]; state != nil {
		for _, event := range state.Events {
			since := time.Unix(0, event.Time).Sub(d.poisonedAt).Seconds()
			d.say("%+7.2f  %-16s  %s", since, event.Type, text.OneLine(event.DisplayMessage, maxEvent))
		}
	}
}

// refresh reads an allocation again. After an error it is as it was.
func (d *demo) refresh(alloc *nomad.Allocation, q *nomad.QueryOptions) error {
	latest, _, err := d.lab.Nomad.Allocations().Info(alloc.ID, q)
	if err == nil {
		*alloc = *latest
	}
	return err
}

func unexpected(alloc *nomad.Allocation, circumstance string) error {
	return fmt.Errorf("allocation %s ended as %q %s", shortID(alloc), alloc.ClientStatus, circumstance)
}

func shortID(alloc *nomad.Allocation) string { return alloc.ID[:8] }
