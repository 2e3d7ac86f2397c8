//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
	"github.com/nomad-cuda/nomad-cuda/e2e/simgpu"
)

const (
	moveTarget    = time.Second
	fenceTarget   = 100 * time.Millisecond
	speedUpTarget = 5

	// victimLaunches, of 1 ms each, leave time for a fault, and tell the job's
	// context from a probe's.
	victimLaunches = 1000
)

// quickestReschedule has the least delay that Nomad accepts, and no end.
func quickestReschedule(_ *api.Job, group *api.TaskGroup, _ *api.Task) {
	group.ReschedulePolicy = &api.ReschedulePolicy{
		Attempts: new(0), Unlimited: new(true), Delay: new(5 * time.Second), DelayFunction: new("constant"),
	}
}

func BenchmarkMove(b *testing.B) {
	const rounds, illegalAddress = 15, 700
	withXid := func(g gpu) { g.inject(simgpu.Sticky) }
	withoutXid := func(g gpu) { g.c.check(g.node.Sim.FailContexts(g.index, illegalAddress)) }
	ours := []struct {
		name          string
		fault         func(gpu)
		fenced, moved timings
	}{{name: "xid", fault: withXid}, {name: "no-xid", fault: withoutXid}}
	var stock timings

	miss := missReporter(b)
	c := startAlone(b, lab.Config{Nodes: 3, GPUs: 8})
	for round := range rounds {
		for i := range ours {
			sample := &ours[i]
			v := c.victim(fmt.Sprint(sample.name, "-", round), sample.fault)
			sample.fenced = append(sample.fenced, v.untilFenced())
			sample.moved = append(sample.moved, v.untilRunningAgain())
			if c.gpuOf(v.alloc(1)) == v.gpu {
				b.Fatalf("%s ran again on %v, where it faulted", v.id, v.gpu)
			}
		}
		// Stock Nomad reads no Xids. Without one, our monitor stays out of it too.
		v := c.victim(fmt.Sprint("stock-", round), withoutXid, viaRawExec, noRestarts, quickestReschedule)
		stock = append(stock, v.untilRunningAgain())
	}

	stock.report(b, "raw_exec-moved")
	for _, sample := range ours {
		speedUp := stock.over(sample.moved)
		sample.moved.report(b, "cuda-"+sample.name+"-moved", fmt.Sprintf("%.1f times as fast", speedUp))
		sample.fenced.report(b, "cuda-"+sample.name+"-fenced")
		if sample.moved.median() > moveTarget || speedUp < speedUpTarget {
			miss("%s: want a move within %v, and %d times as fast as stock Nomad's", sample.name, moveTarget, speedUpTarget)
		}
		if sample.fenced.median() >= fenceTarget {
			miss("%s: want the fence in under %v", sample.name, fenceTarget)
		}
	}
}

// victimJob is one whose GPU has just been given a fault.
type victimJob struct {
	job
	gpu     gpu
	faulted time.Time
}

// victim starts a CUDA program once another node has room for it too, and
// faults it amid its kernels.
func (c *cluster) victim(id string, fault func(gpu), options ...jobOption) victimJob {
	c.await("two eligible nodes", func() bool {
		return len(slices.DeleteFunc(slices.Clone(c.Nodes), func(n *lab.Node) bool { return !c.eligible(n) })) >= 2
	})
	j := c.shell(id, fmt.Sprint("exec $CLIENT launch ", victimLaunches), options...)
	g, _ := j.awaitWork(0)
	v := victimJob{j, g, time.Now()}
	fault(g)
	return v
}

// untilFenced ends when a blocking query shows the node ineligible.
func (v victimJob) untilFenced() time.Duration {
	for query := (&api.QueryOptions{WaitTime: patience}); time.Since(v.faulted) < patience; {
		node, meta, err := v.c.Nomad.Nodes().Info(v.gpu.node.ID, query)
		v.c.check(err)
		if node.SchedulingEligibility == api.NodeSchedulingIneligible {
			return time.Since(v.faulted)
		}
		query.WaitIndex = meta.LastIndex
	}
	v.c.t.Fatalf("%s was not fenced\n%s", v.gpu.node.Name, v.c.summary())
	return 0
}

// untilRunningAgain ends when, by the simulator's record, the replacement opened
// the context in which it did all of its work.
func (v victimJob) untilRunningAgain() time.Duration {
	replacement := v.awaitComplete()
	v.wantAllocs("failed", "complete")
	for _, context := range v.c.gpuOf(replacement).contextsEver() {
		if context.Opened.After(v.faulted) && context.Launches == victimLaunches {
			return context.Opened.Sub(v.faulted)
		}
	}
	v.c.t.Fatalf("the simulator has no record of the work of %s", v.id)
	return 0
}
