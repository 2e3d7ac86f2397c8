//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
)

func TestAJobThatFailsBeforeTheDriverHearsOfItIsMoved(t *testing.T) {
	c := start(t, lab.Config{Nodes: 1, GPUs: 1})
	node := c.Nodes[0]
	// Only a forced reschedule comes within the test's patience.
	late := func(_ *api.Job, group *api.TaskGroup, _ *api.Task) {
		group.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(1), Interval: new(24 * time.Hour), Delay: new(time.Hour), DelayFunction: new("constant")}
	}
	// Nomad reserves the GPU just after it has made the logs. If the kill comes too
	// early, the next plugin does that.
	for try := range 5 {
		pid, err := node.DevicePID()
		c.suspend(pid, err)
		j := c.shell(fmt.Sprint("job-", try), "true", late)
		j.awaitEvents(0, "Task Setup")
		c.await("the logs", func() bool {
			_, err := os.Stat(filepath.Join(node.AllocDir, j.alloc(0).ID, "alloc/logs", taskName+".stdout.0"))
			return err == nil
		})
		c.check(syscall.Kill(pid, syscall.SIGKILL))
		if j.awaitComplete(); len(j.allocs()) > 1 {
			j.awaitEvents(0, "failed to reserve device")
			return
		}
	}
	t.Fatal("no reservation met the kill")
}
