package gpu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/health/gpu/probe"
	"github.com/nomad-cuda/nomad-cuda/internal/self"
)

// ProbeRole is the name under which the binary runs [ProbeMain].
const ProbeRole = "probe"

// Exit codes of the probe process. The Go runtime exits 2 when it crashes.
const (
	probeFailedCode = 1
	probeUnableCode = 3
)

// ProbeMain is the probe process. Its arguments are the CUDA library and a UUID.
func ProbeMain(args []string, stderr io.Writer) int {
	if len(args) != 2 {
		fmt.Fprintln(stderr, "the probe takes a CUDA library and a GPU's UUID")
		return probeUnableCode
	}
	err := probe.Run(args[0], args[1])
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, err)
	if errors.Is(err, probe.ErrUnable) {
		return probeUnableCode
	}
	return probeFailedCode
}

// Probe tests a device in a fresh process, since a fault spoils its process for
// good. The caller sees to it that the device is idle.
func (w *Watcher) Probe(ctx context.Context, id string, timeout time.Duration) (health.ProbeResult, string) {
	if !w.markProbing(id, true) {
		return health.ProbeFailed, "an earlier probe is stuck in the NVIDIA driver"
	}
	cmd := self.Command(ProbeRole, w.config.CUDALibrary, id)
	cmd.Env = append(os.Environ(), "CUDA_VISIBLE_DEVICES="+id)
	switch output, err := runBounded(ctx, cmd, timeout, func() { w.markProbing(id, false) }); {
	case err == nil:
		return health.ProbePassed, ""
	case errors.Is(err, errTimedOut):
		return health.ProbeFailed, fmt.Sprintf("it hung, and was killed after %v", timeout)
	default:
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() != probeUnableCode {
			return health.ProbeFailed, orElse(output, err)
		}
		return health.ProbeUnable, orElse(output, err)
	}
}

// markProbing reports whether that was a change.
func (w *Watcher) markProbing(id string, probing bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	changed := w.probes[id] != probing
	w.probes[id] = probing
	return changed
}
