package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/cudaerr"
	"github.com/nomad-cuda/nomad-cuda/internal/proc"
	"github.com/nomad-cuda/nomad-cuda/internal/self"
)

const illegalAddress cudaerr.Code = 700

var spinningLine = regexp.MustCompile(spinning)

// startRole runs this program as a task, in one of its own roles.
func (b *bench) startRole(ctx context.Context, role, argument string) (*task, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return b.start(ctx, work{command: program, args: []string{self.Subcommand, role, b.nvidia.CUDALibrary, argument}})
}

func (b *bench) provokeIllegalAddress(ctx context.Context, in *incident) (finding, error) {
	t, err := b.startRole(ctx, provokeRole, b.device.ID)
	if err != nil {
		return finding{}, err
	}
	if err := in.await(ctx, b, t); err != nil {
		return finding{}, err
	}
	if !strings.Contains(t.stderr.lastLine(), illegalAddress.Name()) {
		return finding{}, fmt.Errorf("a write through a bad pointer gave no %s, but %s", illegalAddress.Name(), t.ending(in.record.Exit))
	}
	if err := in.expectVerdict(health.Sticky); err != nil {
		return finding{}, err
	}
	took := in.gpu.Outage.Began.Sub(in.record.Admitted).Seconds()
	return found(figures{"quarantine_seconds": took},
		"quarantined %.3f s after the task's start: %s", took, strings.Join(in.gpu.Reasons, "; "))
}

func (b *bench) killSolve(ctx context.Context, in *incident) (finding, error) {
	t, err := b.startSlowSolve(ctx)
	if err != nil {
		return finding{}, err
	}
	return b.kill(ctx, in, t)
}

// killKernel makes sure of what is only likely for a solve, whose kernels are
// short: that one is running at the kill.
func (b *bench) killKernel(ctx context.Context, in *incident) (finding, error) {
	t, err := b.startRole(ctx, spinRole, b.device.ID)
	if err != nil {
		return finding{}, err
	}
	if err := t.stderr.await(ctx, spinningLine); err != nil {
		return finding{}, err
	}
	return b.kill(ctx, in, t)
}

// kill is no stop: like one by the OOM killer, it comes with no notice to the rules.
func (b *bench) kill(ctx context.Context, in *incident, t *task) (finding, error) {
	busy, err := b.read(ctx)
	if err != nil {
		return finding{}, err
	}
	node, err := filepath.EvalSymlinks(b.device.Node)
	if err != nil {
		return finding{}, err
	}
	if open, err := proc.HasOpen(t.pid, []string{node}); err != nil {
		return finding{}, err
	} else if !open {
		return finding{}, fmt.Errorf("process %d has a context but does not have %s open, which the supervisor relies on", t.pid, node)
	}

	killed := time.Now()
	if err := t.driver.Signal(t.id, "SIGKILL"); err != nil {
		return finding{}, err
	}
	if err := in.await(ctx, b, t); err != nil {
		return finding{}, err
	}
	if in.record.Exit.Signal != int(syscall.SIGKILL) {
		return finding{}, fmt.Errorf("the task ended before the kill, with %s", t.ending(in.record.Exit))
	}
	if err := b.expectUse(in.record.Exit, health.MayHoldContext); err != nil {
		return finding{}, err
	}
	if err := in.expectVerdict(health.Killed); err != nil {
		return finding{}, err
	}
	took := in.gpu.Outage.Began.Sub(killed).Seconds()
	return found(figures{"quarantine_seconds": took, "processes": float64(busy.Processes), "used_mib": float64(busy.HeldMiB)},
		"quarantined %.3f s after SIGKILL, with %s; the supervisor saw the context through %s", took, describeUse(busy), filepath.Base(node))
}
