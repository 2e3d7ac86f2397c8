//go:build e2e

package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
	"github.com/nomad-cuda/nomad-cuda/e2e/lab/labtest"
	"github.com/nomad-cuda/nomad-cuda/e2e/simgpu"
)

const exampleModel = "example-hcl/models/transport.mps"

// job is the one that submit has named.
func (i invocation) job() job {
	i.c.t.Helper()
	i.awaitProgress("Submitted as job")
	return job{i.c, regexp.MustCompile(`Submitted as job (\S+)`).FindStringSubmatch(i.c.contents(i.stderr.Name()))[1]}
}

// nomadBehind serves the lab's Nomad API through a handler of the test's.
func (c *cluster) nomadBehind(handle func(w http.ResponseWriter, r *http.Request, nomad http.Handler)) (address string) {
	target, err := url.Parse(c.Server.Address)
	c.check(err)
	nomad := httputil.NewSingleHostReverseProxy(target)
	nomad.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, nomad) }))
	c.t.Cleanup(server.Close)
	return server.URL
}

func TestSubmitSendsAModelEachWay(t *testing.T) {
	shared := labtest.Dir(t)
	c := start(t, lab.Config{Nodes: 1, GPUs: 2, ReadPaths: []string{shared}})
	model := c.contents(filepath.Join(repoRoot(t), exampleModel))
	write := func(name, text string) string {
		c.check(os.WriteFile(filepath.Join(shared, name), []byte(text), 0o644))
		return filepath.Join(shared, name)
	}

	c.invoke("submit", exampleModel).refuses(`no queue job "solver"`, "nomad job run example-hcl/queue.nomad.hcl")
	c.runExample("queue.nomad.hcl")

	files := httptest.NewServer(http.FileServer(http.Dir(shared)))
	defer files.Close()
	// This one spends its attempts while the others run.
	unfetched := c.invoke("submit", files.URL+"/late.mps?sig=secret")
	for name, args := range map[string][]string{
		"a file":                  {exampleModel},
		"a file to be compressed": {write("padded.mps", strings.Repeat("* padding\n", 5000)+model)},
		"an address":              {files.URL + "/" + filepath.Base(write("served.mps", model))},
		"a path on the nodes":     {"-on-nodes", write("shared.mps", model)},
	} {
		c.step(name, func(c *cluster) {
			output := filepath.Join(c.t.TempDir(), "solution")
			result, progress := c.invoke(append([]string{"submit", "-json", "-tolerance=1e-8", "-time-limit=1h", "-output", output}, args...)...).exits(0)
			c.wantOptimum(result, transportOptimum)
			c.wantText("the progress", progress, "Placed on node1", "Back end: cuda", "Iteration ")
			c.wantText("the solution", c.contents(output), "Optimal", "north_ash", "HiGHS_basis_file v2\nNone\n")
		})
	}
	c.step("detached, and fetched later", func(c *cluster) {
		id, _ := c.invoke("submit", "-detach", exampleModel).exits(0)
		id = strings.TrimSpace(id)
		result, _ := c.invoke("submit", "-attach", id).exits(0)
		c.wantText("the result", result, "= optimal", " on node1")

		// A large solution comes in several parts.
		alloc, large, output := job{c, id}.alloc(0), strings.Repeat("0123456789", 250_000), filepath.Join(c.t.TempDir(), "solution")
		c.check(os.WriteFile(filepath.Join(c.Nodes[0].AllocDir, alloc.ID, "alloc/data/solution.txt"), []byte(large), 0o644))
		c.invoke("submit", "-attach", "-output", output, id).exits(0)
		answer, err := c.Nomad.Raw().Response("/v1/client/allocation/"+alloc.ID+"/gc", nil)
		c.check(err)
		c.check(answer.Close())
		_, stderr := c.invoke("submit", "-attach", "-output", output, id).exits(1)
		c.wantText("the error", stderr, "the node may have collected it")
		if got := c.contents(output); got != large {
			c.t.Errorf("the solution has %d bytes, and differs from the node's %d", len(got), len(large))
		}
		c.invoke("submit", "-attach", "solver").refuses("not one solve")
		c.invoke("submit", "-attach", "nothing").refuses(`no job "nothing"`)
	})
	c.step("a model that the node finds bad", func(c *cluster) {
		run := c.invoke("submit", "-on-nodes", write("bad.mps", "NAME x\nROWS\n \x1b[2J cost\n"))
		result, _ := run.exits(2)
		c.wantText("the result", result, "= failed", "line 3")
		run.job().awaitDead()
		run.job().wantAllocs("failed")
	})

	result, progress := unfetched.exits(2)
	id := unfetched.job().id
	c.wantText("the result", result, "= failed", "404")
	c.wantText("the progress", progress, "nomad-cuda retry "+id)
	if strings.Contains(result+progress, "secret") {
		t.Error("submit printed the address's query")
	}
	unfetched.job().wantAllocs("failed", "failed", "failed")
	write("late.mps", model)
	c.invoke("retry", id).exits(0)
	c.invoke("submit", "-attach", id).exits(0)
}

func TestSubmitFollowsASolveToItsEnd(t *testing.T) {
	c := start(t, lab.Config{Nodes: 2, GPUs: 1, DriverHCL: slowRecovery})
	c.runExample("queue.nomad.hcl")
	chain := filepath.Join(t.TempDir(), "chain.mps")
	c.check(os.WriteFile(chain, []byte(chainModel()), 0o644))
	submit := func(c *cluster, options ...string) invocation {
		c.setLaunchDelay(2 * time.Millisecond)
		return c.invoke(append(append([]string{"submit"}, options...), "-json", "-tolerance=1e-8", "-presolve=false", "-checkpoint-period=1ms", chain)...)
	}

	c.step("Ctrl-C", func(c *cluster) {
		run := submit(c)
		run.job().awaitWork(0)
		c.check(run.cmd.Process.Signal(os.Interrupt))
		result, _ := run.exits(130)
		c.wantText("the result", result, `"outcome": "stopped"`)
		run.job().wantAllocs("complete")
		c.wantNoneOutBut()
	})
	c.step("Ctrl-C during a dispatch whose answer is lost", func(c *cluster) {
		var dispatches atomic.Int32
		arrived, interrupted := make(chan struct{}), make(chan struct{})
		before, _, err := c.Nomad.Jobs().PrefixList("solver/")
		c.check(err)
		run := submit(c, "-address", c.nomadBehind(func(w http.ResponseWriter, r *http.Request, nomad http.Handler) {
			if !strings.HasSuffix(r.URL.Path, "/dispatch") || dispatches.Add(1) > 1 {
				nomad.ServeHTTP(w, r)
				return
			}
			nomad.ServeHTTP(httptest.NewRecorder(), r)
			close(arrived)
			<-interrupted
			panic(http.ErrAbortHandler)
		}))
		<-arrived
		c.check(run.cmd.Process.Signal(os.Interrupt))
		close(interrupted)
		run.exits(130)
		after, _, err := c.Nomad.Jobs().PrefixList("solver/")
		c.check(err)
		for _, child := range after {
			if !child.Stop || len(after) != len(before)+1 {
				c.t.Errorf("%s: stopped %v, among %d jobs; want one more than %d, and all stopped", child.ID, child.Stop, len(after), len(before))
			}
		}
	})
	c.step("stopped by somebody else", func(c *cluster) {
		run := submit(c)
		run.job().awaitWork(0)
		run.job().stop()
		result, _ := run.exits(2)
		c.wantText("the result", result, `"outcome": "stopped"`)
	})
	c.step("through Nomad's drain", func(c *cluster) {
		run := submit(c)
		drained, _ := run.job().awaitWork(0)
		_, err := c.RunNomad(c.t.Context(), "node", "drain", "-enable", "-force", "-yes", drained.node.ID)
		c.check(err)
		c.speedUp()
		result, progress := run.exits(0)
		c.wantOptimum(result, chainLength)
		c.wantText("the progress", progress, "Placed on node1", "Placed on node2")
		c.setEligible(drained.node, true)
	})
	c.step("through a wait, an outage and a move", func(c *cluster) {
		var away atomic.Bool
		address := c.nomadBehind(func(w http.ResponseWriter, r *http.Request, nomad http.Handler) {
			if away.Load() {
				_, _ = io.Copy(io.Discard, r.Body)
				panic(http.ErrAbortHandler)
			}
			nomad.ServeHTTP(w, r)
		})
		occupant := c.shell("occupant", "exec sleep 1000", count(2))
		occupant.await(1, "running")
		run := submit(c, "-address", address)
		run.awaitProgress("Waiting for room")
		away.Store(true)
		run.awaitProgress("cannot reach Nomad")
		occupant.stop()
		bad, _ := run.job().awaitWork(0)
		checkpoints := filepath.Join(bad.node.AllocDir, run.job().alloc(0).ID, "alloc/data/checkpoints/[^.]*")
		c.await("a checkpoint", func() bool { files, _ := filepath.Glob(checkpoints); return len(files) > 0 })
		bad.stall()
		away.Store(false)
		run.awaitProgress("Iteration ")
		bad.inject(simgpu.Poison)
		c.speedUp()

		result, progress := run.exits(0)
		c.wantOptimum(result, chainLength)
		c.wantText("the progress", progress, "Moving elsewhere", "Placed on node1", "Placed on node2", "Resumed from iteration")
	})
}
