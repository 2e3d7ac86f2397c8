//go:build e2e

package lab_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/prometheus/procfs"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// task is a running raw_exec task with a child that has detached from it.
type task struct {
	allocID   string
	processes []process
}

func startTask(t *testing.T, client *nomad.Client, dir, node string) task {
	t.Helper()
	const script = `setsid sh -c 'echo $PPID $$ >"$NOMAD_TASK_DIR/pids"; cd /; exec env -i sleep 600' & exec sleep 600`
	sleeper := nomad.NewTask("task", "raw_exec").SetConfig("command", "/bin/sh").SetConfig("args", []string{"-c", script})
	job := nomad.NewBatchJob("sleep-"+node, "sleep-"+node, "global", 50).AddDatacenter("dc1").
		Constrain(nomad.NewConstraint("${node.unique.name}", "=", node)).
		AddTaskGroup(nomad.NewTaskGroup("group", 1).AddTask(sleeper))
	_, _, err := client.Jobs().Register(job, nil)
	must(t, err)

	var started task
	eventually(t, "a task runs on "+node, func() bool {
		allocations, _, err := client.Jobs().Allocations(*job.ID, false, nil)
		if err != nil || len(allocations) == 0 || allocations[0].ClientStatus != nomad.AllocClientStatusRunning {
			return false
		}
		started = task{allocID: allocations[0].ID}
		pids, _ := os.ReadFile(filepath.Join(dir, node, "nomad", "alloc", started.allocID, "task", "local", "pids"))
		for field := range strings.FieldsSeq(string(pids)) {
			pid, err := strconv.Atoi(field)
			must(t, err)
			started.processes = append(started.processes, identify(pid))
		}
		return len(started.processes) == 2
	})
	return started
}

// process is told from a later one with its id by its start time.
type process struct {
	pid     int
	started uint64
}

func identify(pid int) process {
	if p, err := procfs.NewProc(pid); err == nil {
		if stat, err := p.Stat(); err == nil && stat.State != "Z" {
			return process{pid, stat.Starttime}
		}
	}
	return process{}
}

func (p process) alive() bool { return p.pid != 0 && identify(p.pid) == p }

// traces lists what the machine holds of the lab in dir and its tasks, by
// other means than the lab's own teardown uses.
func traces(t *testing.T, dir string, tasks ...task) (found []string) {
	t.Helper()
	processes, err := procfs.AllProcs()
	must(t, err)
	for _, p := range processes {
		args, _ := p.CmdLine()
		workDir, _ := p.Cwd()
		if strings.Contains(strings.Join(args, " ")+" "+workDir+"/", dir+"/") {
			found = append(found, fmt.Sprint("process ", p.PID, args))
		}
	}
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	must(t, err)
	for line := range strings.Lines(string(mounts)) {
		if strings.Contains(line, dir+"/") {
			found = append(found, "mount "+strings.Fields(line)[4])
		}
	}
	for _, task := range tasks {
		for _, p := range task.processes {
			if p.alive() {
				found = append(found, fmt.Sprint("process ", p.pid))
			}
		}
		must(t, filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error {
			if strings.Contains(filepath.Base(path), task.allocID) {
				found = append(found, "cgroup "+path)
			}
			return nil
		}))
	}
	return found
}

func wantNoTraces(t *testing.T, dir string, tasks ...task) {
	t.Helper()
	if left := traces(t, dir, tasks...); len(left) > 0 {
		t.Errorf("the lab left:\n%s", strings.Join(left, "\n"))
	}
}
