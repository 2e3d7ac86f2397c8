package supervisor

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
)

const (
	// hangUpGrace is for a command whose caller has left.
	hangUpGrace = 2 * time.Second
	// A command's children may keep its output open. After its exit, the output
	// ends with lastOutputPause of silence or lastOutputBytes more.
	lastOutputPause = time.Second
	lastOutputBytes = 1 << 20

	cannotRun = 127
)

var errTaskEnded = errors.New("the task has ended")

// guest is a command that runs beside the task's main process.
type guest struct {
	args     []string
	terminal bool
	// child are the command's ends of its streams, and ours the others.
	child, ours [3]*os.File

	// The tree sets pid and answers on started. It sets exit and closes ended.
	pid     int
	started chan error
	exit    health.Exit
	ended   chan struct{}
}

// exec serves one command, for the rest of a connection.
func (s *supervisor) exec(command Command, in *json.Decoder, conn io.Writer) {
	var sending sync.Mutex
	send := func(out Output) {
		sending.Lock()
		defer sending.Unlock()
		// A caller that has left is noticed by its input.
		_ = json.NewEncoder(conn).Encode(out)
	}
	g := &guest{args: command.Args, terminal: command.Terminal, started: make(chan error, 1), ended: make(chan struct{})}
	defer closeFiles(&g.ours)
	if err := s.admit(g); errors.Is(err, errTaskEnded) {
		send(Output{Error: err.Error()})
		return
	} else if err != nil {
		// As a shell would: Nomad drops an error of more than about 100 bytes.
		send(Output{Stderr: []byte(err.Error() + "\n")})
		send(Output{Exit: &health.Exit{Code: cannotRun}})
		return
	}

	var copying sync.WaitGroup
	copying.Go(func() { g.relay(g.ours[1], func(data []byte) { send(Output{Stdout: data}) }) })
	if !g.terminal {
		copying.Go(func() { g.relay(g.ours[2], func(data []byte) { send(Output{Stderr: data}) }) })
	}
	go func() {
		g.feed(in)
		g.hangUp()
	}()
	<-g.ended
	copying.Wait()
	send(Output{Exit: &g.exit})
}

func (s *supervisor) admit(g *guest) error {
	if len(g.args) == 0 {
		return errors.New("no command was given")
	}
	defer closeFiles(&g.child)
	select {
	case s.guests <- g:
		return <-g.started
	case <-s.over:
		return errTaskEnded
	}
}

// start is called by the tree, which must know the pid before it can be reaped.
func (g *guest) start(l *launcher) (err error) {
	switch {
	case !g.terminal:
		var errs [3]error
		g.child[0], g.ours[0], errs[0] = os.Pipe()
		g.ours[1], g.child[1], errs[1] = os.Pipe()
		g.ours[2], g.child[2], errs[2] = os.Pipe()
		err = errors.Join(errs[:]...)
	case l.spec.Confinement.Mounts:
		// One of the task's own terminals, so that it has a name there.
		l.jail.Do(func() { err = g.openTerminal() })
	default:
		err = g.openTerminal()
	}
	if err != nil {
		return err
	}
	for _, file := range g.child {
		giveToTask(file, l.spec.User)
	}
	g.pid, err = l.start("", g.args, g.child, g.terminal)
	return err
}

func (g *guest) relay(from *os.File, send func([]byte)) {
	var ended atomic.Bool
	go func() {
		<-g.ended
		ended.Store(true)
		_ = from.SetReadDeadline(time.Now().Add(lastOutputPause))
	}()
	for buffer, left := make([]byte, pipeSize), lastOutputBytes; left > 0; {
		n, err := from.Read(buffer)
		if n > 0 {
			send(buffer[:n])
		}
		if err != nil {
			return
		}
		if ended.Load() {
			left -= n
			_ = from.SetReadDeadline(time.Now().Add(lastOutputPause))
		}
	}
}

// feed returns when the caller has left.
func (g *guest) feed(in *json.Decoder) {
	const endOfTransmission = 4
	stdin := g.ours[0]
	for {
		var input Input
		if in.Decode(&input) != nil {
			return
		}
		if input.Size != nil && g.terminal {
			resize(stdin, *input.Size)
		}
		// The command may have closed its end, and that is its own business.
		_, _ = stdin.Write(input.Stdin)
		if input.CloseStdin && g.terminal {
			_, _ = stdin.Write([]byte{endOfTransmission})
		} else if input.CloseStdin {
			stdin.Close()
		}
	}
}

func (g *guest) hangUp() {
	for _, signal := range []syscall.Signal{syscall.SIGHUP, syscall.SIGKILL} {
		select {
		case <-g.ended:
			return
		default:
			_ = syscall.Kill(-g.pid, signal)
		}
		select {
		case <-g.ended:
		case <-time.After(hangUpGrace):
		}
	}
}

func closeFiles(files *[3]*os.File) {
	for _, file := range files {
		file.Close()
	}
}
