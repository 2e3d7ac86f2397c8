package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/nomad-cuda/nomad-cuda/e2e/simgpu"
	"github.com/nomad-cuda/nomad-cuda/e2e/simgpu/simtest"
	"github.com/nomad-cuda/nomad-cuda/health/scan"
	"github.com/nomad-cuda/nomad-cuda/solver/exitcode"
)

func checkpointsIn(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, "*.checkpoint"))
	return paths
}

func TestSolveResumesAfterAFault(t *testing.T) {
	dir := t.TempDir()
	node := simtest.Node(t, simgpu.Config{GPUs: 1})
	p := solveOn(t, node, "-checkpoint-dir", dir, "-checkpoint-period=1ns", "-tolerance=1e-12").startSlowly(node)
	p.await("wrote no checkpoint", func() bool { return len(checkpointsIn(dir)) > 0 })
	p.must(node.Inject(0, simgpu.Poison))
	p.exits(exitcode.Sticky, "LAUNCH_FAILED")

	p = solveOn(t, simtest.Node(t, simgpu.Config{GPUs: 1}), "-checkpoint-dir", dir, "-tolerance=1e-12").exits(0, "Resumed from")
	p.solvesTransportOn("cuda")
	if left, _ := os.ReadDir(dir); p.reports(nil)["resumed_from"].(float64) < 50 || len(left) > 0 {
		t.Errorf("got %s, and %v is left", &p.stdout, left)
	}
}

func TestSolveCheckpointsAtACancel(t *testing.T) {
	dir := t.TempDir()
	node := simtest.Node(t, simgpu.Config{GPUs: 1})
	p := solveOn(t, node, "-checkpoint-dir", dir, "-tolerance=1e-12").startSlowly(node)
	p.await("did not get going", func() bool {
		contexts, err := node.Contexts(0)
		return err == nil && len(contexts) == 1 && contexts[0].Launches > 100
	})
	p.must(p.Process.Signal(syscall.SIGTERM))
	cancelled := p.exits(exitcode.Cancelled, "cancelled").reports(map[string]any{"resumed_from": 0.0})
	p.released(node)

	newSolve(t, "-json", "-backend=cpu", "-checkpoint-dir", dir, "-tolerance=1e-12", transportModel).
		exits(0, "Resumed from").reports(map[string]any{"status": "optimal", "resumed_from": cancelled["iterations"]})
}

func TestSolveRefusesBadCheckpointOptions(t *testing.T) {
	newSolve(t, "-checkpoint-period=5", transportModel).exits(exitcode.Usage, "checkpoint period must be a duration")
	newSolve(t, "-checkpoint-period=-5s", transportModel).exits(exitcode.Usage, "checkpoint period must be positive")
	newSolve(t, "-backend=cpu", "-checkpoint-dir", transportModel, transportModel).exits(exitcode.CannotWrite, "not a directory")
}

func TestSolveReservesThePools(t *testing.T) {
	node := simtest.Node(t, simgpu.Config{GPUs: 1}) // each pool takes 32 GiB
	bound := func(gib uint64) *solveProcess {
		p := solveOn(t, node)
		p.must(node.SetAddressSpace(0, gib<<30))
		return p
	}
	bound(100).exits(0, "from 100 GiB to 36 GiB")
	for gib, pool := range map[uint64]string{31: "default", 63: "graph"} {
		p := bound(gib).exits(exitcode.AddressSpace, "address space for the driver's "+pool+" memory pool")
		for line := range strings.Lines(p.stderr.String()) {
			if finding := scan.Output([]byte(line)); finding.Class != scan.Benign {
				t.Errorf("%q is taken for %+v", line, finding)
			}
		}
	}
	solveOn(t, node, "-skip-pool-reservation").exits(0, "not reserved").solvesTransportOn("cuda")
	solveOn(t, simtest.Node(t, simgpu.Config{GPUs: 1, NoMemoryPools: true})).exits(0, "none to reserve").solvesTransportOn("cuda")
}
