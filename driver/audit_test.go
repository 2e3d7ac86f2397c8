package driver_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cuda/nomad-cuda/driver"
	"github.com/nomad-cuda/nomad-cuda/driver/supervisor"
	"github.com/nomad-cuda/nomad-cuda/health/monitor"
	"github.com/nomad-cuda/nomad-cuda/internal/proc"
	"github.com/nomad-cuda/nomad-cuda/internal/self"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 2 && os.Args[1] == self.Subcommand {
		os.Exit(supervisor.Main(os.Args[3:], os.Stdin, os.Stderr))
	}
	os.Exit(m.Run())
}

func TestATaskThatNomadHasLostIsFreedAndItsNeighbourKept(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	dir := t.TempDir()
	absent := filepath.Join(dir, "absent")
	config := driver.DefaultConfig()
	config.DefaultUser, config.AllowRoot = strconv.Itoa(os.Geteuid()), true
	m := &config.Monitor
	m.StateDir, m.GPU.NVMLLibrary, m.GPU.KernelLog = filepath.Join(dir, "state"), absent, ""
	m.Nomad.Address, m.Consul.Endpoint.Address = "unix://"+absent, "unix://"+absent

	first, err := driver.Open(ctx, config, hclog.NewNullLogger())
	must(err)
	pids := map[string]int{}
	for _, id := range []string{"lost", "kept", "ended"} {
		allocDir := filepath.Join(dir, id)
		must(os.MkdirAll(filepath.Join(allocDir, "task"), 0o755))
		spec := driver.TaskSpec{
			ID: id, Alloc: id + strconv.Itoa(os.Getpid()), Name: "task", Command: "/bin/sleep", Args: []string{"60"},
			AllocDir: allocDir, Stdout: os.DevNull, Stderr: os.DevNull,
		}
		must(first.Start(ctx, spec))
		inspection, err := first.Inspect(id)
		must(err)
		pids[id] = inspection.PID
		must(first.Start(ctx, spec))
		if again, _ := first.Inspect(id); again.PID != pids[id] {
			t.Errorf("a repeated start made a second copy")
		}
	}
	must(first.Stop(ctx, "ended", "", time.Minute))
	ended, err := first.Inspect("ended")
	must(err)
	first.Close()
	must(os.RemoveAll(filepath.Join(dir, "lost")))

	second, err := driver.Open(ctx, config, hclog.NewNullLogger())
	must(err)
	defer second.Close()
	_, err = second.Monitor().Until(ctx, func(v monitor.View) bool { return v.Health.Tasks["lost"] == nil })
	must(err)
	if err := second.Recover("lost"); !errors.Is(err, driver.ErrTaskNotFound) || proc.Alive(pids["lost"]) || !proc.Alive(pids["kept"]) {
		t.Errorf("recovery gave %v; lost is alive: %t, kept: %t", err, proc.Alive(pids["lost"]), proc.Alive(pids["kept"]))
	}
	// Without root there are no cgroups.
	for _, dir := range ended.Cgroups {
		for _, err := os.Stat(dir); err == nil; _, err = os.Stat(dir) {
			if !wait.For(ctx, 20*time.Millisecond) {
				t.Fatalf("%s is left of a task that has ended", dir)
			}
		}
	}
	must(errors.Join(second.Recover("ended"), second.Destroy(ctx, "ended", false)))
	must(errors.Join(second.Recover("kept"), second.Destroy(ctx, "kept", true)))
	if left, _ := os.ReadDir(filepath.Join(m.StateDir, "tasks")); len(left) > 0 || proc.Alive(pids["kept"]) {
		t.Errorf("the ledger still has %v", left)
	}
}
