package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/nomad-cuda/nomad-cuda/driver/cgroup"
	"github.com/nomad-cuda/nomad-cuda/internal/proc"
	"github.com/nomad-cuda/nomad-cuda/internal/unixsock"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

// refused reports whether a dial proves the supervisor dead. Other errors are
// this process's own.
func refused(err error) bool {
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, fs.ErrNotExist)
}

// Ran reports whether the supervisor in dir is alive, or ever started its task.
func Ran(ctx context.Context, dir string) bool {
	conn, err := unixsock.Dial(ctx, filepath.Join(dir, socketFile))
	if err == nil {
		conn.Close()
	}
	_, missing := Stored(dir)
	return !refused(err) || !errors.Is(missing, fs.ErrNotExist)
}

// Evict ends the supervisor in dir and all processes of its task, if any are
// left. It fails if some are still there when ctx ends.
func Evict(ctx context.Context, dir string, group cgroup.Group) error {
	for {
		err := dismiss(ctx, dir)
		if refused(err) {
			break
		}
		if ctx.Err() == nil && err == nil {
			continue
		}
		if !wait.For(ctx, killPeriod) {
			if status, _ := Stored(dir); status.Exit != nil && status.Exit.StuckPID != 0 {
				return fmt.Errorf("process %d has outlived SIGKILL", status.Exit.StuckPID)
			}
			return fmt.Errorf("the supervisor has not ended: %w", errors.Join(err, ctx.Err()))
		}
	}
	if status, _ := Stored(dir); status.Exit != nil && status.Exit.StuckPID == 0 {
		return nil
	}
	if pid := killOrphans(ctx, dir, group); pid != 0 {
		return fmt.Errorf("process %d has outlived SIGKILL", pid)
	}
	return nil
}

// dismiss returns when the supervisor has hung up.
func dismiss(ctx context.Context, dir string) error {
	conn, err := unixsock.Dial(context.WithoutCancel(ctx), filepath.Join(dir, socketFile))
	if err != nil {
		return err
	}
	defer conn.Close()
	// Both fail if it is ending just now.
	_ = json.NewEncoder(conn).Encode(request{Dismiss: true})
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, _ = io.Copy(io.Discard, conn)
	return nil
}

// killOrphans ends what a killed supervisor left. It returns 0, or a process that
// is still there when ctx ends.
func killOrphans(ctx context.Context, dir string, group cgroup.Group) int {
	list := group.Processes
	if len(group.Dirs()) == 0 {
		list = func() []int { return proc.WithEnv(marker(dir)) }
	}
	for {
		orphans := list()
		if len(orphans) == 0 {
			return 0
		}
		signalListed(orphans, list, syscall.SIGKILL)
		if !wait.For(ctx, killPeriod) {
			return orphans[0]
		}
	}
}

// signalListed takes hold of each process before it lists them again, so that a
// pid that has meanwhile gone to a stranger is left alone.
func signalListed(pids []int, list func() []int, signal syscall.Signal) {
	const descriptors = 256
	for batch := range slices.Chunk(pids, descriptors) {
		held := map[int]*os.Process{}
		for _, pid := range batch {
			held[pid], _ = os.FindProcess(pid) // never fails on Unix
		}
		for _, pid := range list() {
			if process, ok := held[pid]; ok {
				_ = process.Signal(signal)
			}
		}
		for _, process := range held {
			_ = process.Release()
		}
	}
}
