package simgpu_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/nomad-cuda/nomad-cuda/e2e/simgpu"
	"github.com/nomad-cuda/nomad-cuda/e2e/simgpu/simtest"
)

func TestBuildRedoesOnlyWhatIsStale(t *testing.T) {
	built, dir := simtest.Built(t), t.TempDir()
	for _, stamp := range must(filepath.Glob(filepath.Join(built, "*.stamp"))) {
		copied := filepath.Join(dir, filepath.Base(stamp))
		check(t, os.WriteFile(copied, must(os.ReadFile(stamp)), 0o644))
		check(t, os.WriteFile(strings.TrimSuffix(copied, ".stamp"), []byte("kept"), 0o644))
	}
	check(t, os.WriteFile(filepath.Join(dir, "nvidia-smi.stamp"), []byte("of other sources"), 0o644))
	check(t, os.Remove(filepath.Join(dir, "cuda-client")))

	var builds errgroup.Group
	for range 3 {
		builds.Go(func() error { return simgpu.Build(t.Context(), dir) })
	}
	check(t, builds.Wait())
	for name, want := range map[string]string{"libcuda.so.1": "kept", "nvidia-smi": "\x7fELF", "cuda-client": "\x7fELF"} {
		equal(t, name, string(must(os.ReadFile(filepath.Join(dir, name)))[:4]), want)
	}
}

func TestOpenSharesStateAndInstallStartsAfresh(t *testing.T) {
	node := simtest.Node(t, simgpu.Config{GPUs: 2})
	other := must(simgpu.Open(node.Dir()))
	equal(t, "UUID", other.UUID(1), node.UUID(1))
	check(t, other.Inject(1, simgpu.Poison))
	check(t, other.Close())
	fails(t, other.Inject(1, simgpu.Heal), "closed")
	finish(t, client(t, node, "1", "launch", "1"), 1, "unspecified launch failure")

	again := must(simgpu.Install(simtest.Built(t), node.Dir(), simgpu.Config{GPUs: 2, Name: "another"}))
	defer again.Close()
	finish(t, client(t, again, "1", "launch", "1"), 0, "done")
	if again.UUID(1) == node.UUID(1) || again.UUID(0) == again.UUID(1) {
		t.Error("UUIDs repeat")
	}
}

func TestBadInput(t *testing.T) {
	for want, config := range map[string]simgpu.Config{
		"0 to 16 GPUs, not 17":    {GPUs: 17},
		"MIG is set for GPU 1":    {GPUs: 1, MIG: map[int]int{1: 1}},
		"1 to 7 MIG instances":    {GPUs: 1, MIG: map[int]int{0: 8}},
		`no symbol "nvmlNothing"`: {MissingSymbols: []string{"nvmlNothing"}},
	} {
		_, err := simgpu.Install(simtest.Built(t), t.TempDir(), config)
		fails(t, err, want)
	}
	for _, kind := range []string{"", "Sticky", "xid", "xid:", "xid:0", "xid:1000", "79"} {
		_, err := simgpu.ParseFault(kind)
		fails(t, err, "want sticky, poison")
	}
	_, err := simgpu.Open(t.TempDir())
	fails(t, err, "no simulated GPUs")

	node := simtest.Node(t, simgpu.Config{GPUs: 1})
	fails(t, node.Inject(1, simgpu.Heal), "no GPU 1")
	fails(t, node.Inject(0, "melt"), `unknown fault "melt"`)
	fails(t, node.SetLaunchDelay(0, -1), "negative")
	fails(t, node.SetPoisonOnKill(0, math.NaN()), "between 0 and 1")
}
