package supervisor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health/scan"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

// supervisor is the process's shared state.
type supervisor struct {
	dir      string
	status   wait.Value[Status]
	requests chan request

	// recording keeps the file in the order of the changes.
	recording sync.Mutex
}

// Main is the supervisor process. Its argument is its directory, and its
// standard input a [Spec].
func Main(args []string, stdin io.Reader, stderr io.Writer) int {
	// The task's death signal is tied to the thread that starts it.
	runtime.LockOSThread()

	var spec Spec
	socket := os.NewFile(listenerFD, socketFile)
	listener, err := net.FileListener(socket)
	if err == nil {
		// The task must not inherit it.
		socket.Close()
		err = json.NewDecoder(stdin).Decode(&spec)
	}
	if err != nil || len(args) != 1 {
		fmt.Fprintln(stderr, "the supervisor is started by the cuda driver:", err)
		return 1
	}

	s := &supervisor{dir: args[0], requests: make(chan request)}
	s.status.Set(Status{Supervisor: os.Getpid()})
	go s.serve(listener)
	if recorded := s.supervise(spec); !recorded {
		// With a full disk, this process is the only record of the exit.
		for request := range s.requests {
			if request.Dismiss {
				break
			}
		}
	}
	return 0
}

// supervise reports whether the task's end is safely on disk.
func (s *supervisor) supervise(spec Spec) bool {
	// A shutdown of the machine stops the task in order, like a cancel.
	shutdown := make(chan os.Signal, 1)
	signal.Notify(shutdown, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)

	contexts := watchContexts(spec.GPUNodes)
	out, err := openOutput(spec, s.found)
	var tree *tree
	if err == nil {
		tree, err = startTree(spec, markerVariable+"="+s.dir, out.childEnds(), contexts)
		out.begin()
	}
	if err != nil {
		return s.change(func(status *Status) { status.StartError = err.Error() })
	}
	s.change(func(status *Status) {
		status.PID, status.Started, status.UsedCUDA = tree.main, time.Now(), contexts.used
	})

	exit := tree.run(s.requests, shutdown, func() { s.change(func(status *Status) { status.UsedCUDA = true }) })
	out.awaitScan()
	recorded := s.change(func(status *Status) {
		status.Exit, status.Ended, status.LastWords = &exit, time.Now(), out.lastWords()
	})

	// The log collector may be away with the agent. Keep its output for it.
	for {
		select {
		case <-out.delivered:
			return recorded
		case request := <-s.requests:
			if request.Dismiss {
				return true
			}
		}
	}
}

// change stores the new status before the driver can learn of it. It reports
// whether that worked.
func (s *supervisor) change(apply func(*Status)) bool {
	s.recording.Lock()
	defer s.recording.Unlock()
	status, _ := s.status.Get()
	apply(&status)
	err := statusFormat.Write(filepath.Join(s.dir, statusFile), status)
	s.status.Set(status)
	return err == nil
}

func (s *supervisor) found(finding scan.Finding) {
	sameSort := func(f scan.Finding) bool { return f.Class == finding.Class && f.Conclusive() == finding.Conclusive() }
	if status, _ := s.status.Get(); slices.ContainsFunc(status.Findings, sameSort) {
		return
	}
	s.change(func(status *Status) { status.Findings = append(slices.Clip(status.Findings), finding) })
}

func (s *supervisor) serve(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			// Out of descriptors, most likely. The driver's dial waits meanwhile.
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go s.converse(conn)
	}
}

func (s *supervisor) converse(conn net.Conn) {
	defer conn.Close()
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	go func() {
		_, _ = s.status.Until(ctx, func(status Status) (gone bool) {
			line, err := statusFormat.Encode(status)
			if err == nil {
				_, err = conn.Write(line)
			}
			return err != nil
		})
	}()
	for decoder := json.NewDecoder(conn); ; {
		var r request
		if decoder.Decode(&r) != nil {
			return
		}
		s.requests <- r
	}
}
