//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cuda/nomad-cuda/driver/ledger"
	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
)

func ledgerOf(node *lab.Node) []string {
	entries, _ := filepath.Glob(filepath.Join(node.StateDir, "tasks", "*"))
	return entries
}

// held lists what a node holds for tasks.
func (c *cluster) held(node *lab.Node) []string {
	held := ledgerOf(node)
	processes, err := node.Processes()
	c.check(err)
	for _, p := range processes {
		if name := filepath.Base(p.Args[0]); !slices.Contains([]string{"nomad", "consul", "nomad-driver-cuda", "nomad-device-cuda"}, name) {
			held = append(held, fmt.Sprint("process ", p.Args))
		}
	}
	allocs, _ := os.ReadDir(node.AllocDir)
	for _, alloc := range allocs {
		for _, parent := range []string{"*/nomad", "nomad.slice/*/*"} {
			// The driver's end in a ledger key. Nomad has its own, and leaks them when it is killed.
			cgroups, _ := filepath.Glob(filepath.Join("/sys/fs/cgroup", parent, alloc.Name()+"."+strings.Repeat("?", len(ledger.KeyOf("")))))
			held = append(held, cgroups...)
		}
	}
	for id := range c.state(node).Tasks {
		held = append(held, "the record of "+id)
	}
	return held
}

func (c *cluster) awaitNothingHeld(node *lab.Node) {
	c.t.Helper()
	c.awaitNone("held on "+node.Name, func() []string { return c.held(node) })
}

// awaitNone waits for a list to be empty, and shows it if it is not.
func (c *cluster) awaitNone(what string, list func() []string) {
	c.t.Helper()
	var left []string
	defer func() {
		if len(left) > 0 {
			c.t.Logf("still %s: %q", what, left)
		}
	}()
	c.await("nothing to be "+what, func() bool { left = list(); return len(left) == 0 })
}

// descriptors leaves out TCP connections, which are pooled.
func (c *cluster) descriptors(pid int) (open []string) {
	tcp, err := os.ReadFile("/proc/net/tcp")
	c.check(err)
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		target, err := os.Readlink(link)
		inode, isSocket := strings.CutPrefix(strings.TrimSuffix(target, "]"), "socket:[")
		if err == nil && (!isSocket || !strings.Contains(string(tcp), " "+inode+" ")) {
			open = append(open, target)
		}
	}
	return open
}

// dumpDriver ends the driver plugin, and returns the stacks of its goroutines.
func (c *cluster) dumpDriver(node *lab.Node) string {
	before := len(c.log(node))
	pid, err := node.DriverPID()
	c.check(err)
	c.relaunch(node.DriverPID, func() error { return syscall.Kill(pid, syscall.SIGQUIT) })
	return c.log(node)[before:]
}

func TestFillingAndCancellingLeaksNothing(t *testing.T) {
	const gpus, fills = 4, 20
	c := start(t, lab.Config{Nodes: 2, GPUs: gpus / 2, Node: func(n *lab.NodeConfig) { n.AgentHCL = `log_level = "DEBUG"` }})
	c.slowDown()
	keys := func() (names []string) {
		for _, pair := range c.keys("") {
			names = append(names, pair.Key)
		}
		return names
	}
	running := func(j job, n int) {
		c.await(fmt.Sprint(n, " allocations of ", j.id, " to be all that run"), func() bool {
			return n == len(slices.DeleteFunc(j.allocs(), func(a *api.AllocationListStub) bool { return a.ClientStatus != "running" }))
		})
	}
	working := func(j job, allocs int) {
		running(j, allocs)
		for _, g := range c.gpus() {
			g.awaitWork()
		}
	}
	patient := killTimeout(30 * time.Second)
	ways := []func(id string){
		func(id string) { // the whole job
			j := c.solve(id, count(gpus), patient)
			working(j, gpus)
			j.stop()
		},
		func(id string) { // by scaling down
			j := c.solve(id, count(gpus), patient, asService)
			working(j, gpus)
			for _, n := range []int{1, 0} {
				_, _, err := c.Nomad.Jobs().Scale(id, groupName, &n, "", false, nil, nil)
				c.check(err)
				running(j, n)
			}
		},
		func(id string) { // one task of two, which Nomad stops when the other ends
			j := c.solve(id, count(gpus/2), patient, func(_ *api.Job, group *api.TaskGroup, _ *api.Task) {
				leader := newJob("", c.shellConfig("$CLIENT launch 3; until [ -e ../alloc/go ]; do sleep 0.05; done")).TaskGroups[0].Tasks[0]
				leader.Name, leader.Leader = "leader", true
				group.AddTask(leader)
			})
			running(j, gpus/2)
			for n := range gpus / 2 {
				c.touch(j.alloc(n), "../alloc/go")
			}
			running(j, 0)
		},
		func(id string) { // during start-up, with more queued
			for _, node := range c.Nodes {
				c.awaitNothingHeld(node)
			}
			j := c.solve(id, count(gpus+2), patient)
			c.await("the fill to be placed", func() bool { return len(j.allocs()) >= gpus })
			c.await("a start", func() bool { return len(ledgerOf(c.Nodes[0])) > 0 })
			j.stop()
		},
	}

	var keysBefore []string
	descriptorsBefore := map[*lab.Node]int{}
	for fill := range fills {
		ways[fill%len(ways)](fmt.Sprint("fill-", fill))
		if fill > 0 {
			continue
		}
		// The first task tells a node its name, and so completes its start.
		for _, node := range c.Nodes {
			c.awaitNothingHeld(node)
			pid, err := node.DriverPID()
			c.check(err)
			descriptorsBefore[node] = len(c.descriptors(pid))
		}
		c.await("the nodes' records", func() bool { return len(c.keys("nodes/")) == len(c.Nodes) && len(c.keys("limits")) == 1 })
		keysBefore = keys()
	}

	job{c, fmt.Sprint("fill-", fills-1)}.awaitDead()
	perTask := regexp.MustCompile(`nomad-cuda/driver(/supervisor)?\.\(\*(Client|task|Driver\)\.(report|obey|Wait|Stop|Start))|\.TaskStats\(`)
	for _, node := range c.Nodes {
		c.awaitNone("pending or running", func() (live []string) {
			allocs, _, err := c.Nomad.Nodes().Allocations(node.ID, nil)
			c.check(err)
			for _, alloc := range allocs {
				if alloc.ClientStatus != "complete" {
					live = append(live, alloc.Name+" "+alloc.ClientStatus)
				}
			}
			return live
		})
		c.awaitNothingHeld(node)
		pid, err := node.DriverPID()
		c.check(err)
		c.awaitNone("open beyond the first descriptors", func() []string {
			open := c.descriptors(pid)
			return open[min(len(open), descriptorsBefore[node]):]
		})
		dump := c.dumpDriver(node)
		c.wantText("the dump of goroutines", dump, "driver.(*Driver).audit")
		if leaked := perTask.FindAllString(dump, -1); leaked != nil {
			t.Errorf("goroutines are left in %q", leaked)
		}
	}
	if after := keys(); !slices.Equal(after, keysBefore) {
		t.Errorf("Consul had the keys %q, and has %q", keysBefore, after)
	}
	c.wantNoneOutBut()
}

func TestDetachedChildrenDieWithTheTask(t *testing.T) {
	c := start(t, lab.Config{Nodes: 1, GPUs: 1})
	const detach = `setsid sleep 601 & (trap '' INT TERM; env -i setsid sleep 602 &); echo ready; `
	sleepers := func() int { return strings.Count(fmt.Sprint(c.held(c.Nodes[0])), "[sleep 60") }
	for id, end := range map[string]func(job){"stopped": job.stop, "exits": func(j job) { c.touch(j.alloc(0), "local/go") }} {
		j := c.shell(id, detach+"until [ -e local/go ]; do sleep 0.05; done", killTimeout(200*time.Millisecond))
		j.await(0, "running")
		c.await("both children", func() bool { return sleepers() == 2 })
		end(j)
		j.await(0, "complete")
		if n := sleepers(); n != 0 {
			t.Errorf("%d children outlived the task that %s", n, id)
		}
	}
}

// The freezer of cgroup v1 holds a process against SIGKILL, as a GPU driver can.
func TestAProcessThatWillNotDieKeepsOnlyItsGPUOut(t *testing.T) {
	needRoot(t, "freeze a process")
	if _, err := os.Stat("/sys/fs/cgroup/freezer/tasks"); err != nil {
		t.Skip("this machine has no cgroup v1 freezer")
	}
	c := start(t, lab.Config{Nodes: 1, GPUs: 2, DriverHCL: quickRecovery})
	node := c.Nodes[0]
	stuck := c.shell("stuck", "exec $CLIENT loop", killTimeout(200*time.Millisecond))
	g, pid := stuck.awaitWork(0)
	// Frozen in the middle of a call, it could hold the simulator's lock.
	g.stall()
	var launches []int
	c.await("a long kernel", func() bool {
		contexts, err := node.Sim.Contexts(g.index)
		c.check(err)
		launches = append(launches, int(contexts[0].Launches))
		return len(launches) > 5 && launches[len(launches)-5] == launches[len(launches)-1]
	})
	// Named so, it is thawed and removed by the lab.
	freezer := "/sys/fs/cgroup/freezer/frozen-" + stuck.alloc(0).ID
	c.check(os.Mkdir(freezer, 0o755))
	c.check(os.WriteFile(freezer+"/cgroup.procs", []byte(strconv.Itoa(pid)), 0))
	c.check(os.WriteFile(freezer+"/freezer.state", []byte("FROZEN"), 0))
	c.await("the freeze", func() bool { state, _ := os.ReadFile(freezer + "/freezer.state"); return string(state) == "FROZEN\n" })
	c.check(node.Sim.SetLaunchDelay(g.index, 0))

	stuck.stop()
	stuck.awaitEvents(0, fmt.Sprintf("process %d has outlived SIGKILL", pid))
	stuck.await(0, "complete")
	c.relaunch(node.DriverPID, node.KillDriver)
	g.awaitUnhealthy("outlived SIGKILL")
	if c.solve("other").awaitSolved() == g {
		t.Error("a job ran on the GPU of the stuck process")
	}
	c.cli("gpu", "resume", "-state-dir", node.StateDir, g.id)
	if g.record().InService() {
		t.Error("the GPU is in service beside the stuck process")
	}

	c.check(os.WriteFile(freezer+"/freezer.state", []byte("THAWED"), 0))
	g.awaitProbation()
	c.awaitNothingHeld(node)
}

func TestTheAuditFreesWhatIsNoLiveTasksAndNothingElse(t *testing.T) {
	shared := sharedDir(t)
	c := start(t, lab.Config{Nodes: 1, GPUs: 3, WritePaths: []string{shared}})
	node := c.Nodes[0]
	j := c.shell("survivor", "echo before; until [ -e local/go ]; do sleep 0.05; done; echo after; exit 7", noRestarts, noReschedule)
	survivor := j.await(0, "running")
	rebooted := c.shell("rebooted", onlyCopy(shared)+"exec sleep infinity")
	rebooted.await(0, "running")
	c.check(node.Agent.Stop(t.Context()))

	// One task ends unseen. The other's entry is made to look like another boot's.
	c.touch(survivor, "local/go")
	for _, dir := range ledgerOf(node) {
		path := filepath.Join(dir, "task.json")
		entry, err := os.ReadFile(path)
		c.check(err)
		if strings.Contains(string(entry), "rebooted") {
			c.check(os.WriteFile(path, []byte(strings.Replace(string(entry), `"boot":"`, `"boot":"another-`, 1)), 0o600))
		}
	}
	unfinished, foreign := filepath.Join(node.StateDir, "tasks", strings.Repeat("0", 24)), filepath.Join(node.StateDir, "tasks", "notes")
	c.check(os.Mkdir(unfinished, 0o700))
	c.check(os.Mkdir(foreign, 0o700))
	c.check(node.Agent.Start(t.Context()))

	j.awaitEvents(0, "Exit Code: 7")
	c.awaitOutput(survivor, "stdout", "before\nafter\n")
	c.await("a second start", func() bool { return starts(shared, "rebooted") == 2 })
	rebooted.stop()
	c.check(os.Remove(foreign))
	c.awaitNothingHeld(node)
	c.wantNoSecondCopy(shared)
	c.wantNoneOutBut()
}
