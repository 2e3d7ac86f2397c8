package cgroup_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/nomad-cuda/nomad-cuda/driver/cgroup"
)

var limits = cgroup.Limits{MemoryBytes: 64 << 20, ReservedBytes: 32 << 20, CPUShares: 1024, Cores: 1.5, PIDs: 99}

// The door is for other threads.
func init() { runtime.LockOSThread() }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, root string, files map[string]string) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(root, name)
		must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)))
	}
}

// Plain files stand in for the controllers, so this shows only what is written.
func TestTheFilesOfVersion2(t *testing.T) {
	root := t.TempDir()
	want := map[string]string{
		"task/cpu.weight": "39", "task/memory.low": "33554432", "task/cgroup.subtree_control": "+memory",
		"task/a/memory.max": "67108864", "task/a/memory.swap.max": "0", "task/a/cpu.max": "150000 100000", "task/a/pids.max": "99",
	}
	for name := range want {
		put(t, root, map[string]string{name: ""})
	}
	put(t, root, map[string]string{
		"cgroup.procs": "", "cgroup.controllers": "cpu memory\n", "task/cgroup.controllers": "memory\n",
		"task/a/cpu.stat": "user_usec 2000\nsystem_usec 1000\nnr_throttled 4\n", "task/a/memory.stat": "anon 5\nfile 6\n",
		"task/a/memory.current": "11\n", "task/a/memory.events": "oom 2\noom_kill 1\n",
	})
	host := cgroup.HostAt(root)
	if host.Version != 2 || !host.Has(cgroup.Memory) || host.Has(cgroup.PIDs) {
		t.Fatalf("the host is %+v", host)
	}
	group := host.Plan("a", filepath.Join(root, "task"), limits)
	must(t, group.Create(limits))
	for name, text := range want {
		if got, _ := os.ReadFile(filepath.Join(root, name)); string(got) != text {
			t.Errorf("%s holds %q, want %q", name, got, text)
		}
	}
	wantUsage := cgroup.Usage{User: 2 * time.Millisecond, System: time.Millisecond, ThrottledPeriods: 4, RSS: 5, Cache: 6, Total: 11, OOMKills: 1}
	if got, ok := group.Usage(); !ok || got != wantUsage {
		t.Errorf("the usage is %+v, want %+v", got, wantUsage)
	}
}

func TestAProcessIsBornInItsGroup(t *testing.T) {
	for _, root := range []string{cgroup.Root, filepath.Join(cgroup.Root, "unified")} {
		t.Run(root, func(t *testing.T) {
			host := cgroup.HostAt(root)
			if host.Version == 0 {
				t.Skip("this user can make no cgroup there")
			}
			name, assigned := "nomad-cuda-test-"+strconv.Itoa(os.Getpid()), ""
			if host.Version == 2 {
				assigned = filepath.Join(root, name)
				must(t, os.Mkdir(assigned, 0o755))
				defer func() { must(t, os.Remove(assigned)) }()
			}
			group := host.Plan(name, assigned, limits)
			must(t, group.Create(limits))
			door, err := group.OpenDoor()
			must(t, err)

			runtime.LockOSThread() // for good, so that the thread ends with the test
			cmd := exec.Command("sleep", "60")
			cmd.SysProcAttr = &syscall.SysProcAttr{}
			must(t, door.Fork(cmd.SysProcAttr, cmd.Start))
			if got := group.Processes(); !slices.Equal(got, []int{cmd.Process.Pid}) {
				t.Errorf("the group holds %v, want only %d", got, cmd.Process.Pid)
			}
			if err := group.Remove(); !errors.Is(err, syscall.EBUSY) {
				t.Errorf("removing a group in use gave %v", err)
			}
			must(t, cmd.Process.Kill())
			_ = cmd.Wait() // it was killed
			must(t, errors.Join(group.Remove(), group.Remove()))
		})
	}
}
