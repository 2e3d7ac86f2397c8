package gpu

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/nomad-cuda/nomad-cuda/internal/text"
)

var errTimedOut = errors.New("it did not finish in time")

// maxOutput is how much of a program's output is kept to explain its failure.
const maxOutput = 300

// runBounded runs cmd and returns the start of its output, as one line. A
// process that is stuck in the NVIDIA driver survives SIGKILL, so at the time
// limit it returns without waiting. It calls ended once the process has.
func runBounded(ctx context.Context, cmd *exec.Cmd, limit time.Duration, ended func()) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, errTimedOut)
	defer cancel()

	var output head
	cmd.Stdout, cmd.Stderr = &output, &output
	// In its own group, a terminal's Ctrl-C cannot kill it amid its work on a GPU.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	done := make(chan error, 1)
	go func() {
		// The death signal is tied to the thread that started the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if err == nil {
			stop := context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })
			err = cmd.Wait()
			stop()
		}
		ended()
		done <- err
	}()
	select {
	case err := <-done:
		if err == nil || ctx.Err() == nil {
			return text.OneLine(string(output), maxOutput), err
		}
	case <-ctx.Done():
	}
	return "", context.Cause(ctx)
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), 2*maxOutput-len(*h))]...)
	return len(p), nil
}

func orElse(output string, err error) string {
	if output == "" {
		return err.Error()
	}
	return output
}
