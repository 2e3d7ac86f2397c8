//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
	"github.com/nomad-cuda/nomad-cuda/e2e/lab/labtest"
)

// enforces asks the node's fingerprint.
func (c *cluster) enforces(claim string) bool {
	c.t.Helper()
	value := c.nodeInfo(c.Nodes[0]).Attributes["driver.cuda.confinement."+claim]
	if value == "" {
		c.t.Fatalf("the fingerprint says nothing of %q", claim)
	}
	return value == "true"
}

func (c *cluster) skipUnlessEnforced(claims ...string) {
	c.t.Helper()
	for _, claim := range claims {
		if !c.enforces(claim) {
			c.t.Skipf("this kernel and user cannot enforce %q", claim)
		}
	}
}

// trial is a shell command that a task tries. It is to be refused wherever the
// claim holds, and to succeed if it names none.
type trial struct{ claim, command string }

// try runs the trials as a task, and again through nomad alloc exec.
func (c *cluster) try(trials map[string]trial, options ...jobOption) {
	c.t.Helper()
	var script strings.Builder
	for _, name := range slices.Sorted(maps.Keys(trials)) {
		fmt.Fprintf(&script, "if (%s) >/dev/null; then echo %q allowed; else echo %[2]q refused; fi\n", trials[name].command, name)
	}
	options = append(options, withFile("local/trials", script.String()))
	alloc := c.shell("trials", "export CLIENT; sh local/trials 2>&1; echo finished; exec sleep infinity", options...).await(0, "running")
	asTask := c.awaitOutput(alloc, "stdout", "finished")
	inExec := c.exec(alloc, false, "", "/bin/sh", "-c", "CLIENT="+c.Nodes[0].Sim.Client()+" sh local/trials 2>&1")
	for name, t := range trials {
		want := name + " allowed"
		if t.claim != "" && !c.enforces(t.claim) {
			c.t.Logf("%s: not tried, since %q is not enforced here", name, t.claim)
			continue
		} else if t.claim != "" {
			want = name + " refused"
		}
		if inTask, inCommand := strings.Contains(asTask, want), strings.Contains(inExec.stdout, want); !inTask || !inCommand {
			c.t.Errorf("%q: as the task %t, in exec %t", want, inTask, inCommand)
		}
	}
	if c.t.Failed() {
		c.t.Logf("the task printed:\n%s\nexec gave %+v", asTask, inExec)
	}
}

func TestATaskIsKeptToWhatIsItsOwn(t *testing.T) {
	t.Parallel()
	// The generous operator allows root, and grants the directory that holds everything.
	for name, generous := range map[string]bool{"by default": false, "with generous grants": true} {
		t.Run(name, func(t *testing.T) {
			dir, readable, writable, unlisted := labtest.Dir(t), labtest.Dir(t), labtest.Dir(t), labtest.Dir(t)
			config := lab.Config{Dir: dir, Nodes: 1, GPUs: 2, ReadPaths: []string{filepath.Join(dir, "bin"), readable}, WritePaths: []string{writable}}
			var user []jobOption
			if generous {
				config.WritePaths, config.DriverHCL = append(config.WritePaths, dir), "allow_root = true"
			}
			if generous && os.Geteuid() == 0 {
				user = append(user, asUser("root"))
			}
			c := start(t, config)
			node := c.Nodes[0]
			for _, shared := range []string{readable, writable, unlisted} {
				c.check(os.Chmod(shared, 0o777))
				c.check(os.WriteFile(filepath.Join(shared, "file"), nil, 0o644))
			}
			id, err := os.ReadFile("/usr/bin/id")
			c.check(err)
			c.check(os.WriteFile(filepath.Join(readable, "id"), id, 0o755))
			c.check(os.Chmod(filepath.Join(readable, "id"), 0o755|os.ModeSetuid))

			victim := c.shell("victim", "exec $CLIENT loop", append(user, withFile("secrets/key", "key"))...)
			theirs, pid := victim.awaitWork(0)
			secret := filepath.Join(c.taskDir(victim.alloc(0)), "secrets", "key")
			if _, err := os.Stat(secret); err != nil {
				t.Fatal(err)
			}
			if private, _ := os.ReadDir(filepath.Join(secret, "../../private")); len(private) == 0 && c.enforces("mounts") {
				t.Fatal("Nomad keeps nothing in private/, so its trial shows nothing")
			}
			hostIPC, err := os.Readlink("/proc/self/ns/ipc")
			c.check(err)
			// The same command works from outside, so only confinement can refuse it.
			resume := []string{"gpu", "resume", "-state-dir", node.StateDir, theirs.id}
			c.cli(resume...)
			trials := map[string]trial{
				"own directories":     {"", `touch "$NOMAD_TASK_DIR/a" "$NOMAD_SECRETS_DIR/a" "$NOMAD_ALLOC_DIR/data/a" && mv local/a "$NOMAD_ALLOC_DIR/a"`},
				"temporary files":     {"", "mktemp && rm $(mktemp -p /dev/shm)"},
				"own GPU":             {"", "$CLIENT launch 1"},
				"what CUDA reads":     {"", "cat /proc/cpuinfo /sys/devices/system/cpu/online && printf x > /proc/self/task/$(sh -c 'echo $PPID')/comm"},
				"own processes":       {"", "sleep 60 & kill $!"},
				"read_paths":          {"", "cat " + readable + "/file"},
				"write_paths":         {"", "mktemp -p " + writable},
				"the CLI":             {"", dir + "/bin/nomad-cuda -version"},
				"write read_paths":    {"files", "mktemp -p " + readable},
				"unlisted path":       {"files", "cat " + unlisted + "/file"},
				"other's secret":      {"files", "cat " + secret},
				"monitor's state":     {"files", "cat " + node.StateDir + "/node.json"},
				"own exit record":     {"files", `echo {} > "$NOMAD_CUDA_SUPERVISOR/status.json"`},
				"monitor's socket":    {"sockets", dir + "/bin/nomad-cuda " + strings.Join(resume, " ")},
				"supervisor's socket": {"mounts", `[ -S "$NOMAD_CUDA_SUPERVISOR/socket" ]`},
				"private":             {"mounts", `[ -n "$(ls -A "$NOMAD_TASK_DIR/../private")" ]`},
				"host's IPC":          {"mounts", `[ "$(readlink /proc/self/ns/ipc)" = "` + hostIPC + `" ]`},
				// CAP_SYS_PTRACE, CAP_SYS_ADMIN and CAP_MKNOD.
				"capabilities":    {"user", `[ $((0x$(sed -n 's/CapBnd:.//p' /proc/self/status) & (1<<19 | 1<<21 | 1<<27))) != 0 ]`},
				"other GPU":       {"devices", "CUDA_VISIBLE_DEVICES=" + theirs.id + " $CLIENT launch 1 2>/dev/null"},
				"other's environ": {"tracing", fmt.Sprintf("cat /proc/%d/environ", pid)},
				"other's root":    {"tracing", fmt.Sprintf("cat /proc/%d/root%s", pid, secret)},
				"signal other":    {"signals", fmt.Sprint("kill -0 ", pid)},
				"make a device":   {"files", "mknod $(mktemp -u) c 1 3"},
			}
			if len(user) == 0 {
				trials["be root"] = trial{"user", "[ $(id -u) = 0 ]"}
				trials["setuid root"] = trial{"user", "[ $(" + readable + "/id -u) = 0 ]"}
			}
			trials["no_new_privs"] = trial{"", "grep 'NoNewPrivs:.1' /proc/self/status"}
			c.try(trials, user...)
			c.wantNoneOutBut()
		})
	}
}

// Nomad makes its data_dir so that only the agent's user can enter.
func TestATaskReachesItsDirectoryBelowAClosedDataDir(t *testing.T) {
	needRoot(t, "run tasks as another user")
	c := start(t, lab.Config{Nodes: 1, GPUs: 1})
	if info, err := os.Stat(c.Nodes[0].Agent.DataDir); err != nil || info.Mode().Perm() != 0o700 {
		t.Fatalf("the data_dir is not closed: %v, %v", info, err)
	}
	alloc := c.shell("absolute", `cat "$NOMAD_TASK_DIR/greeting"; id -un`, withFile("local/greeting", "hello ")).awaitComplete()
	c.awaitOutput(alloc, "stdout", "hello nobody")
	c.shell("root", "true", asUser("root"), noReschedule).awaitEvents(0, "needs allow_root = true")
}

func TestLimitsHold(t *testing.T) {
	needRoot(t, "make cgroups")
	c := start(t, lab.Config{Nodes: 1, GPUs: 1, Node: withStats, ConfinementHCL: "max_pids = 20\ncpu_hard_limit = true"})
	c.skipUnlessEnforced("memory", "cpu", "pids")
	// A quarter of the node.
	small := withTask(func(task *api.Task) { task.Resources = &api.Resources{CPU: new(2000), MemoryMB: new(32)} })

	hog := c.shell("hog", "exec tail /dev/zero", small, noRestarts, noReschedule)
	forks := c.shell("forks", "for i in $(seq 30); do sleep 60 & echo started $i; done", small, noRestarts, noReschedule)
	spins := c.shell("spins", "while :; do :; done & while :; do :; done", small,
		// So little that even a busy machine could give it more.
		withTask(func(task *api.Task) { task.Resources.CPU = new(100) }))

	hog.awaitEvents(0, "had run out of memory")
	if !slices.ContainsFunc(hog.await(0, "failed").TaskStates[taskName].Events, func(e *api.TaskEvent) bool { return e.Details["oom_killed"] == "true" }) {
		t.Errorf("no event says oom_killed:\n%s", c.summary())
	}
	c.awaitOutput(forks.await(0, "failed"), "stderr", "fork")
	if output := c.awaitOutput(forks.alloc(0), "stdout", "started 10\n"); strings.Contains(output, "started 20\n") {
		t.Errorf("more than 20 processes ran:\n%s", output)
	}
	alloc := spins.await(0, "running")
	c.await("throttling", func() bool { return c.usage(alloc).CpuStats.ThrottledPeriods > 0 })
	if got := c.exec(alloc, false, "", "tail", "/dev/zero"); got.code != 137 {
		t.Errorf("a command that takes all memory gave %+v", got)
	}
}

func withVolume(destination string, readOnly bool) jobOption {
	name := "models"
	return func(_ *api.Job, group *api.TaskGroup, task *api.Task) {
		group.Volumes = map[string]*api.VolumeRequest{name: {Name: name, Type: "host", Source: name}}
		task.VolumeMounts = append(task.VolumeMounts, &api.VolumeMount{Volume: &name, Destination: &destination, ReadOnly: &readOnly})
	}
}

func TestVolumesAndPlantedLinks(t *testing.T) {
	volume, outside := labtest.Dir(t), labtest.Dir(t)
	c := start(t, lab.Config{Nodes: 1, GPUs: 1, Node: func(n *lab.NodeConfig) {
		n.AgentHCL = fmt.Sprintf("client {\nhost_volume \"models\" { path = %q }\n}", volume)
	}})
	c.check(os.Chmod(volume, 0o777))
	if !c.enforces("mounts") {
		c.shell("refused", "true", withVolume("/models", false), noReschedule).awaitEvents(0, "volume_mount needs an agent that runs as root")
		return
	}
	c.try(map[string]trial{
		"write":           {"", "touch /models/new"},
		"read":            {"", "ls local/models"},
		"write read-only": {"mounts", "touch local/models/other"},
	}, noGPU, withVolume("/models", false), withVolume("local/models", true))
	if _, err := os.Stat(filepath.Join(volume, "new")); err != nil {
		t.Error(err)
	}

	// An earlier task of the group turns the way to a mount point into a link.
	planted := c.shell("planted", "true", noGPU, noReschedule, withVolume("../alloc/data/way/models", false),
		func(_ *api.Job, group *api.TaskGroup, _ *api.Task) {
			planter := newJob("", c.shellConfig("ln -s "+outside+" ../alloc/data/way"), noGPU).TaskGroups[0].Tasks[0]
			planter.Name, planter.Lifecycle = "planter", &api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart}
			group.AddTask(planter)
		})
	planted.awaitEvents(0, "symbolic link, which the driver does not follow")
	if made, _ := os.ReadDir(outside); len(made) > 0 {
		t.Errorf("the driver made %v behind the link", made)
	}
}

func TestTasksOfAGroupShareItsNetworkNamespace(t *testing.T) {
	needRoot(t, "make a network namespace")
	// Nomad makes this a mount point, and leaves it so.
	if mounts, _ := os.ReadFile("/proc/self/mounts"); !strings.Contains(string(mounts), "/run/netns ") {
		t.Cleanup(func() { _ = syscall.Unmount("/var/run/netns", 0) }) // fails if another lab uses it
	}
	// Bridge mode would change the machine's interfaces, and mode "none" fails in
	// Nomad 1.11.3. This CNI plugin connects the namespace to nothing.
	cni := labtest.Dir(t)
	for name, text := range map[string]string{
		"island.conflist": `{"cniVersion": "0.4.0", "name": "island", "plugins": [{"type": "nothing"}]}`,
		"nothing": `#!/bin/sh
			echo '{"cniVersion": "0.4.0", "supportedVersions": ["0.4.0"], "interfaces": [{"name": "eth0", "sandbox": "'$CNI_NETNS'"}],
				"ips": [{"version": "4", "address": "127.0.0.1/8", "interface": 0}]}'`,
	} {
		if err := os.WriteFile(filepath.Join(cni, name), []byte(text), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	c := start(t, lab.Config{Nodes: 1, GPUs: 1, Node: func(n *lab.NodeConfig) {
		n.AgentHCL = fmt.Sprintf("client {\ncni_path = %q\ncni_config_dir = %[1]q\n}", cni)
	}})
	j := c.shell("isolated", "readlink /proc/self/ns/net; exec sleep infinity", func(_ *api.Job, group *api.TaskGroup, _ *api.Task) {
		group.Networks = []*api.NetworkResource{{Mode: "cni/island"}}
	})
	alloc := j.await(0, "running")
	// Nomad removes the namespace only if the job ends before the lab does.
	defer func() {
		j.stop()
		path := "/var/run/netns/" + alloc.ID
		if !c.NomadVersion.AtLeast(1, 11) {
			// Nomad 1.9 tries only once, and may find the namespace busy.
			j.await(0, "complete")
			_, _ = syscall.Unmount(path, syscall.MNT_DETACH), os.Remove(path)
		}
		c.await("the namespace to go", func() bool { _, err := os.Stat(path); return err != nil })
	}()
	host, err := os.Readlink("/proc/self/ns/net")
	c.check(err)
	inTask := c.awaitOutput(alloc, "stdout", "net:")
	if inExec := c.exec(alloc, false, "", "readlink", "/proc/self/ns/net").stdout; strings.Contains(inTask, host) || inExec != inTask {
		t.Errorf("the host is in %s, the task in %s and exec in %s", host, inTask, inExec)
	}
}
