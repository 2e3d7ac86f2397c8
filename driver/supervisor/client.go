package supervisor

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/proc"
	"github.com/nomad-cuda/nomad-cuda/internal/self"
	"github.com/nomad-cuda/nomad-cuda/internal/unixsock"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

// Launch starts a supervisor in dir, which must exist. It does not wait for the
// task to start: [Attach] tells how that went.
func Launch(dir string, spec Spec) error {
	input, err := json.Marshal(spec)
	if err != nil {
		return err
	}
	listener, err := unixsock.Listen(filepath.Join(dir, socketFile))
	if err != nil {
		return err
	}
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return err
	}
	defer socket.Close()

	cmd := self.Command(Role, dir)
	cmd.Dir = "/"
	// None of the agent's variables, with their tokens. One thread's worth of
	// runtime keeps the process small.
	cmd.Env = []string{"GOMAXPROCS=1"}
	cmd.Stdin = bytes.NewReader(input)
	cmd.ExtraFiles = []*os.File{socket}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting the supervisor: %w", err)
	}
	go func() { _ = cmd.Wait() }()
	return nil
}

// Stored returns the last status that the supervisor in dir wrote down.
func Stored(dir string) (Status, error) {
	return statusFormat.Read(filepath.Join(dir, statusFile))
}

// Client is the driver's end of a supervisor.
type Client struct {
	dir    string
	conn   wait.Value[net.Conn]
	status wait.Value[Status]
}

// Attach follows the supervisor in dir until ctx ends, whether it is alive, has
// finished or was killed. The status always comes to an exit or a start error.
func Attach(ctx context.Context, dir string) *Client {
	c := &Client{dir: dir}
	conn, err := unixsock.Dial(ctx, filepath.Join(dir, socketFile))
	c.conn.Set(conn)
	go c.follow(ctx, conn, err)
	return c
}

func (c *Client) follow(ctx context.Context, conn net.Conn, err error) {
	// Only a refusal proves the supervisor dead; other errors are this process's.
	for !errors.Is(err, syscall.ECONNREFUSED) && !errors.Is(err, fs.ErrNotExist) {
		if err == nil {
			c.conn.Set(conn)
			c.listen(ctx, conn)
		} else {
			wait.For(ctx, killPeriod)
		}
		if ctx.Err() != nil {
			return
		}
		conn, err = unixsock.Dial(ctx, filepath.Join(c.dir, socketFile))
	}

	status, _ := c.status.Get()
	if stored, err := Stored(c.dir); err == nil && !status.Over() {
		stored.UsedCUDA = stored.UsedCUDA || status.UsedCUDA
		status = stored
	}
	if !status.Over() {
		if !c.killOrphans(ctx) {
			return
		}
		status = status.orphaned()
	}
	c.status.Set(status)
}

func (c *Client) listen(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	for lines := bufio.NewReader(conn); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		if status, err := statusFormat.Decode(line); err == nil {
			c.status.Set(status)
		}
	}
}

// killOrphans ends what a killed supervisor left. It reports whether all is gone.
func (c *Client) killOrphans(ctx context.Context) bool {
	for {
		orphans := proc.WithEnv(markerVariable + "=" + c.dir)
		if len(orphans) == 0 {
			return true
		}
		for _, pid := range orphans {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
		if !wait.For(ctx, killPeriod) {
			return false
		}
	}
}

// Over reports whether the task has ended or failed to start.
func (s Status) Over() bool { return s.Exit != nil || s.StartError != "" }

// orphaned is the status of a task that died with its supervisor.
func (s Status) orphaned() Status {
	exit := health.KilledBy(int(syscall.SIGKILL))
	if s.UsedCUDA {
		exit.CUDA = health.MayHoldContext
	}
	s.Exit, s.Ended, s.LastWords = &exit, time.Now(), "the task's supervisor was killed"
	return s
}

// Status returns the latest status.
func (c *Client) Status() Status {
	status, _ := c.status.Get()
	return status
}

// Until waits for a status that satisfies done.
func (c *Client) Until(ctx context.Context, done func(Status) bool) (Status, error) {
	return c.status.Until(ctx, done)
}

// Signal signals the main process.
func (c *Client) Signal(signal syscall.Signal) error {
	return c.send(request{Signal: signal})
}

// Stop signals the main process, and kills all that are left after timeout. A
// later stop can only bring the kill forward.
func (c *Client) Stop(signal syscall.Signal, timeout time.Duration) {
	// It fails only for a supervisor that is gone, and its task with it.
	_ = c.send(request{Signal: signal, Stop: true, Timeout: timeout})
}

// Dismiss ends a supervisor that has stayed on after its task.
func (c *Client) Dismiss() { _ = c.send(request{Dismiss: true}) }

func (c *Client) send(r request) error {
	conn, _ := c.conn.Get()
	if conn == nil {
		return errors.New("the task's supervisor has ended")
	}
	return json.NewEncoder(conn).Encode(r)
}
