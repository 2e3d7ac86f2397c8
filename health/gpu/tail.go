package gpu

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

// These apply to a plain file, which has an end; the device has none.
const (
	// tailPause gathers a burst of writes, and paces a file that cannot be watched.
	tailPause = 100 * time.Millisecond
	// tailPatience is for filesystems that report no writes.
	tailPatience = 5 * time.Second
)

// tail reads on past the end of a file, and past records that were overwritten.
type tail struct {
	ctx  context.Context //nolint:containedctx // io.Reader has no other way in.
	file *os.File
	// writes is nil if the file is not watched.
	writes *os.File
}

// follow watches a plain file until ctx ends, since polling it would be a good
// part of an idle driver's CPU time.
func follow(ctx context.Context, file *os.File) tail {
	t := tail{ctx: ctx, file: file}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return t
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return t
	}
	writes := os.NewFile(uintptr(fd), "inotify")
	if _, err := unix.InotifyAddWatch(fd, file.Name(), unix.IN_MODIFY); err == nil {
		t.writes = writes
	}
	context.AfterFunc(ctx, func() { writes.Close() })
	return t
}

func (t tail) Read(p []byte) (int, error) {
	for {
		n, err := t.file.Read(p)
		switch {
		case errors.Is(err, io.EOF):
			t.awaitWrite()
		case !errors.Is(err, syscall.EPIPE):
			return n, err
		}
	}
}

func (t tail) awaitWrite() {
	if t.writes != nil && t.writes.SetReadDeadline(time.Now().Add(tailPatience)) == nil {
		// However this ends, the file is read next.
		_, _ = t.writes.Read(make([]byte, unix.SizeofInotifyEvent+unix.NAME_MAX+1))
	}
	wait.For(t.ctx, tailPause)
}
