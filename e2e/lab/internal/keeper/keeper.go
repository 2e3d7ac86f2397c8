// Package keeper runs programs so that nothing they start can be left behind.
//
// A keeper is a second process of the calling program. It starts programs on
// request and, as a child subreaper, inherits every orphan among their
// descendants, however it detached. What descends from the keeper is therefore
// exactly what it started. When its standard input ends, because its owner
// closed it or died, the keeper kills them all and removes the mounts and
// cgroups that a Nomad client leaves.
package keeper

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
)

// Command is a program for a keeper to start.
type Command struct {
	Path string
	Args []string
	Env  []string
	Log  string // both output streams are appended to this file
}

// report is a message from the keeper process: the answer to a Command, or
// the end of a process that one started.
type report struct {
	PID   int
	Error string // why the command did not start
	Ended string // how the process ended
}

// Keeper is the owner's end of a keeper process.
type Keeper struct {
	process  *exec.Cmd
	commands io.WriteCloser
	stderr   bytes.Buffer
	starting sync.Mutex // one command at a time, so that answers need no ids
	answers  chan answer
}

type answer struct {
	process *Process
	err     error
}

// Process is a program that a keeper started.
type Process struct {
	*os.Process
	done  chan struct{}
	ended string
}

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Ended says how the process ended, or is empty while it runs.
func (p *Process) Ended() string {
	select {
	case <-p.done:
		return p.ended
	default:
		return ""
	}
}

// New starts a keeper for the programs that work under dir, an absolute path
// without symbolic links. It holds lock open until it has cleaned up.
func New(dir string, lock *os.File) (*Keeper, error) {
	k := &Keeper{answers: make(chan answer, 1)}
	k.process = &exec.Cmd{
		Path:       "/proc/self/exe",
		Args:       []string{processName, dir},
		Stderr:     &k.stderr,
		ExtraFiles: []*os.File{lock},
		// In a session of its own, it outlasts signals to its owner's group.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	var err error
	if k.commands, err = k.process.StdinPipe(); err != nil {
		return nil, err
	}
	reports, err := k.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := k.process.Start(); err != nil {
		return nil, fmt.Errorf("start a keeper: %w", err)
	}
	go k.read(json.NewDecoder(reports))
	return k, nil
}

func (k *Keeper) read(reports *json.Decoder) {
	defer close(k.answers)
	running := map[int]*Process{}
	end := func(pid int, how string) {
		running[pid].ended = how
		close(running[pid].done)
		delete(running, pid)
	}
	for {
		var r report
		if reports.Decode(&r) != nil {
			break
		}
		switch {
		case r.Error != "":
			k.answers <- answer{err: errors.New(r.Error)}
		case r.Ended != "":
			end(r.PID, r.Ended)
		default:
			// This takes a pidfd, so later signals cannot reach a reused pid.
			handle, _ := os.FindProcess(r.PID) // never fails on Linux
			running[r.PID] = &Process{Process: handle, done: make(chan struct{})}
			k.answers <- answer{process: running[r.PID]}
		}
	}
	for pid := range running {
		end(pid, "ended with its keeper")
	}
}

// Start starts a program in the keeper's directory.
func (k *Keeper) Start(command Command) (*Process, error) {
	k.starting.Lock()
	defer k.starting.Unlock()
	if err := json.NewEncoder(k.commands).Encode(command); err != nil {
		return nil, fmt.Errorf("the keeper has ended: %w", err)
	}
	a, ok := <-k.answers
	if !ok {
		return nil, errors.New("the keeper has ended")
	}
	return a.process, a.err
}

// PID is the keeper's process id, which orphans have as their parent's.
func (k *Keeper) PID() int { return k.process.Process.Pid }

// Close ends all that the keeper started and waits until it is cleaned up.
func (k *Keeper) Close() error {
	k.starting.Lock()
	defer k.starting.Unlock()
	k.commands.Close()
	<-k.answers // closed after the last report
	if err := k.process.Wait(); err != nil {
		return fmt.Errorf("clean up (%w): %s", err, strings.TrimSpace(k.stderr.String()))
	}
	return nil
}
