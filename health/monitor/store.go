package monitor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cuda/nomad-cuda/internal/proc"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
)

// Files in the state directory.
const (
	stateFile  = "node.json"
	spareFile  = "node.spare"
	lockFile   = "lock"
	socketFile = "monitor.sock"
)

const (
	// lockPatience covers a predecessor that is on its way out.
	lockPatience = 3 * time.Second
	lockRetry    = 20 * time.Millisecond
	saveRetry    = time.Second
)

// store is the state directory, held for one writer.
type store struct {
	path  string
	lock  *flock.Flock
	spare spare
	saved []byte
}

func openStore(ctx context.Context, dir string) (*store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("state_dir: %w", err)
	}
	ctx, cancel := context.WithTimeout(ctx, lockPatience)
	defer cancel()
	lock := flock.New(filepath.Join(dir, lockFile))
	locked, err := lock.TryLockContext(ctx, lockRetry)
	if errors.Is(err, context.DeadlineExceeded) {
		// On a starved machine, the time can run out before the first try.
		locked, err = lock.TryLock()
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("state_dir: %w", err)
	case !locked:
		return nil, fmt.Errorf("state_dir %s is in use by another cuda driver", dir)
	}
	return &store{path: filepath.Join(dir, stateFile), lock: lock, spare: spare{path: filepath.Join(dir, spareFile)}}, nil
}

func (s *store) close() { s.lock.Close() }

// load refuses a newer format, and leaves it intact. A corrupt file is set
// aside, and the GPUs have to prove themselves.
func (s *store) load(log hclog.Logger) (Node, error) {
	node, err := readNode(filepath.Dir(s.path))
	switch {
	case errors.Is(err, record.ErrCorrupt):
		aside := s.path + ".corrupt"
		log.Error("every GPU is quarantined until it passes its probes", "error", err, "kept_as", aside)
		// A link, so that a crash before the next save still finds the file.
		_ = os.Remove(aside)
		_ = os.Link(s.path, aside)
		node.Health.Amnesia = true
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return Node{}, err
	}
	if boot := proc.BootID(); boot != node.KernelLog.Boot {
		node.KernelLog = KernelLogCursor{Boot: boot}
		// This may be a clone of the machine that stored it.
		if !node.Health.Fence.MayStand() {
			node.Identity = Identity{}
		}
	}
	return node, nil
}

// readNode returns the latest stored state.
func readNode(dir string) (Node, error) {
	node, err := nodeFormat.Read(filepath.Join(dir, stateFile))
	later, errLater := readSpare(filepath.Join(dir, spareFile))
	switch torn := errors.Is(errLater, record.ErrCorrupt); {
	case errors.Is(err, record.ErrNewer):
		return Node{}, err
	case torn && err == nil:
		node.Health = node.Health.Outdated(time.Now())
		return node, nil
	case torn, errLater == nil, errors.Is(errLater, record.ErrNewer):
		return later, errLater
	default:
		return node, err
	}
}

// save reports whether the state would outlast a crash. That can be so even with
// an error, which then asks for another try.
func (s *store) save(node Node) (durable bool, err error) {
	document, err := nodeFormat.Encode(node)
	if err != nil || bytes.Equal(document, s.saved) {
		return err == nil, err
	}
	s.saved = nil
	if err := record.WriteFile(s.path, document); err != nil {
		return s.spare.write(document) == nil, err
	}
	if err := s.spare.reset(); err != nil {
		return false, err
	}
	s.saved = document
	return true, nil
}
