//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/prometheus/procfs"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
	"github.com/nomad-cuda/nomad-cuda/e2e/lab/labtest"
)

func BenchmarkBesideRawExec(b *testing.B) {
	if os.Geteuid() != 0 {
		b.Skip("only root can read a supervisor's memory map")
	}
	const tasks = 20
	c := &cluster{labtest.Start(b, lab.Config{Nodes: 1, GPUs: 2}), b}
	drivers := map[string][]jobOption{"cuda": nil, "raw_exec": {viaRawExec}}
	for name, options := range drivers {
		c.shell(name, "date +%s%N > local/started", append(options, func(job *api.Job, _ *api.TaskGroup, _ *api.Task) {
			job.ParameterizedJob = &api.ParameterizedJobConfig{}
		})...)
	}
	starts := map[string][]time.Duration{}
	for b.Loop() {
		for name := range drivers {
			starts[name] = append(starts[name], c.dispatchToStart(name))
		}
	}

	for name, options := range drivers {
		j := c.shell("idle-"+name, "exec sleep infinity", append(options, noGPU, count(tasks))...)
		for n := range tasks {
			j.await(n, "running")
		}
	}
	supervisor, executor := c.meanPSS("supervise", tasks), c.meanPSS("executor", tasks)
	ours, theirs := median(starts["cuda"]), median(starts["raw_exec"])

	b.ReportMetric(0, "ns/op")
	b.ReportMetric(supervisor, "supervisor-MB")
	b.ReportMetric(executor, "executor-MB")
	b.ReportMetric(ours.Seconds()*1000, "cuda-start-ms")
	b.ReportMetric(theirs.Seconds()*1000, "raw_exec-start-ms")
	if supervisor > executor/4 {
		b.Errorf("a supervisor takes %.1f MB, over a quarter of an executor's %.1f", supervisor, executor)
	}
	if ours > theirs {
		b.Errorf("a start takes %v, and with raw_exec %v", ours, theirs)
	}
}

// dispatchToStart ends at the time that the task itself notes.
func (c *cluster) dispatchToStart(parent string) time.Duration {
	began := time.Now()
	dispatch, _, err := c.Nomad.Jobs().DispatchOpts(&api.DispatchOptions{JobID: parent}, nil)
	c.check(err)
	alloc := job{c, dispatch.DispatchedJobID}.awaitComplete()
	noted, err := os.ReadFile(filepath.Join(c.taskDir(alloc), "local", "started"))
	c.check(err)
	nanoseconds, err := strconv.ParseInt(strings.TrimSpace(string(noted)), 10, 64)
	c.check(err)
	return time.Unix(0, nanoseconds).Sub(began)
}

// meanPSS is in MB, over the processes that have the argument.
func (c *cluster) meanPSS(argument string, want int) float64 {
	var found []lab.Process
	c.await(argument+" processes to number "+strconv.Itoa(want), func() bool {
		processes, err := c.Nodes[0].Processes()
		c.check(err)
		found = slices.DeleteFunc(processes, func(p lab.Process) bool { return !slices.Contains(p.Args, argument) })
		return len(found) == want
	})
	var bytes uint64
	for _, p := range found {
		process, err := procfs.NewProc(p.PID)
		c.check(err)
		memory, err := process.ProcSMapsRollup()
		c.check(err)
		bytes += memory.Pss
	}
	return float64(bytes) / float64(want) / 1e6
}

func median(values []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
