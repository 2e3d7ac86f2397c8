package supervisor

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health/scan"
	"github.com/nomad-cuda/nomad-cuda/internal/beneath"
	"github.com/nomad-cuda/nomad-cuda/internal/text"
)

const (
	// pipeSize is the kernel's default, and so the most that one read returns.
	pipeSize = 64 << 10
	// quietTime is how long a line may lack its newline before it is judged.
	quietTime = 500 * time.Millisecond
	// scanPatience bounds the wait for output that a stalled collector holds up.
	scanPatience = 5 * time.Second

	maxLastWords = 400
	tailSize     = 4 * maxLastWords
)

// output carries a task's two streams to Nomad's log collector.
type output struct {
	streams [2]*stream
	// delivered is closed when both have been passed on to their end.
	delivered chan struct{}
}

type stream struct {
	from, childEnd, to *os.File
	// scanner is nil if the task has turned scanning off.
	scanner *scan.Scanner

	mu   sync.Mutex
	tail []byte
}

func openOutput(spec Spec, found func(scan.Finding)) (*output, error) {
	out := &output{delivered: make(chan struct{})}
	for i, path := range []string{spec.Stdout, spec.Stderr} {
		s := &stream{}
		var err error
		if s.to, err = openFIFO(spec.AllocDir, path); err != nil {
			return nil, err
		}
		if s.from, s.childEnd, err = os.Pipe(); err != nil {
			return nil, err
		}
		giveToTask(s.childEnd, spec.User)
		if spec.ScanOutput {
			s.scanner = scan.NewScanner(found)
		}
		out.streams[i] = s
	}
	return out, nil
}

// openFIFO opens for reading too, so that writes wait for a collector that is
// being restarted, and do not fail. Tasks can write to the directory, so it
// trusts nothing that it finds there.
func openFIFO(allocDir, path string) (*os.File, error) {
	if path == os.DevNull {
		return os.OpenFile(path, os.O_WRONLY, 0)
	}
	rel, ok := beneath.Rel(allocDir, path)
	if !ok {
		allocDir, rel = filepath.Split(path)
	}
	file, err := beneath.Open(allocDir, rel, os.O_RDWR|syscall.O_NOCTTY)
	if err != nil {
		return nil, fmt.Errorf("opening the task's log: %w", err)
	}
	if info, err := file.Stat(); err != nil || info.Mode()&fs.ModeNamedPipe == 0 {
		file.Close()
		return nil, fmt.Errorf("the task's log %s is not a FIFO", path)
	}
	return file, nil
}

func (o *output) childEnds() [2]*os.File {
	return [2]*os.File{o.streams[0].childEnd, o.streams[1].childEnd}
}

// begin is called once the task has its ends of the pipes.
func (o *output) begin() {
	var copying sync.WaitGroup
	for _, s := range o.streams {
		s.childEnd.Close()
		copying.Go(s.copy)
	}
	go func() {
		copying.Wait()
		close(o.delivered)
	}()
}

func (s *stream) copy() {
	defer s.to.Close()
	for buffer := make([]byte, pipeSize); ; {
		n, err := s.from.Read(buffer)
		s.scan(buffer[:n], err != nil)
		s.remember(buffer[:n])
		_, _ = s.to.Write(buffer[:n])
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

func (s *stream) scan(chunk []byte, paused bool) {
	if s.scanner == nil {
		return
	}
	_, _ = s.scanner.Write(chunk)
	var deadline time.Time
	if paused {
		s.scanner.Flush()
	} else if !bytes.HasSuffix(chunk, []byte("\n")) {
		deadline = time.Now().Add(quietTime)
	}
	_ = s.from.SetReadDeadline(deadline)
}

func (s *stream) remember(chunk []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tail = append(s.tail, chunk[max(0, len(chunk)-tailSize):]...)
	s.tail = s.tail[:copy(s.tail, s.tail[max(0, len(s.tail)-tailSize):])]
}

// awaitScan returns once a fault in the last of the output has been reported.
func (o *output) awaitScan() {
	select {
	case <-o.delivered:
	case <-time.After(scanPatience):
	}
}

func (o *output) lastWords() string {
	stderr := o.streams[1]
	stderr.mu.Lock()
	defer stderr.mu.Unlock()
	tail := bytes.TrimSpace(stderr.tail)
	return text.OneLine(string(tail[bytes.LastIndexByte(tail, '\n')+1:]), maxLastWords)
}
