package lab

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab/internal/keeper"
)

// The entries of a lab's directory, beside one directory for each machine.
const (
	manifestFile = ".lab"
	envFile      = "env"
	binDir       = "bin"
	pluginDir    = "plugins"
)

// claimDir makes dir ready for a lab that will create the given entries in it.
// The manifest that it returns is locked while the lab runs. It lists those
// entries, so that the next lab removes them and nothing else.
func claimDir(dir string, entries []string) (_ *os.File, err error) {
	manifest, err := os.OpenFile(filepath.Join(dir, manifestFile), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o644)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			releaseDir(manifest)
		}
	}()
	if err := unix.FcntlFlock(manifest.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}); errors.Is(err, unix.EAGAIN) {
		return nil, fmt.Errorf("a lab is already running in %s", dir)
	} else if err != nil {
		return nil, fmt.Errorf("lock %s: %w", manifest.Name(), err)
	}
	previous, err := readManifest(manifest)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		path := filepath.Join(dir, entry)
		if _, err := os.Lstat(path); err == nil && !slices.Contains(previous, entry) {
			return nil, fmt.Errorf("%s is in the way and no lab made it: move it or choose another directory", path)
		}
	}
	for _, entry := range previous {
		path := filepath.Join(dir, entry)
		// Removal must not descend into something mounted there.
		if err := keeper.Unmount(path); err != nil {
			return nil, err
		}
		if err := os.RemoveAll(path); err != nil {
			return nil, fmt.Errorf("remove the previous lab: %w", err)
		}
	}
	if err := manifest.Truncate(0); err != nil {
		return nil, err
	}
	_, err = manifest.WriteAt([]byte(manifestHeader+strings.Join(entries, "\n")+"\n"), 0)
	return manifest, err
}

// releaseDir unlocks before it closes, since a child that another goroutine is
// starting shares the lock until its exec.
func releaseDir(manifest *os.File) {
	_ = unix.FcntlFlock(manifest.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_UNLCK}) // closing does it too
	manifest.Close()
}

const manifestHeader = "# Made by a nomad-cuda lab; the next lab here removes these:\n"

func readManifest(manifest *os.File) ([]string, error) {
	text, err := io.ReadAll(manifest)
	if err != nil || len(text) == 0 {
		return nil, err
	}
	list, ok := strings.CutPrefix(string(text), manifestHeader)
	if !ok || strings.ContainsAny(list, "./") {
		return nil, fmt.Errorf("%s is not a lab's list of files: move it or choose another directory", manifest.Name())
	}
	return strings.Fields(list), nil
}

// running says whether a lab holds the lock in dir.
func running(dir string) (bool, error) {
	manifest, err := os.Open(filepath.Join(dir, manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer manifest.Close()
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	err = unix.FcntlFlock(manifest.Fd(), unix.F_OFD_GETLK, &lock)
	return lock.Type != unix.F_UNLCK, err
}

// makeTraversable creates dir and its missing parents and, whatever the umask,
// lets every user through them: a root agent's tasks run as nobody.
func makeTraversable(dir string) error {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		parent := filepath.Dir(dir)
		if _, err := os.Stat(parent); err != nil {
			if err := makeTraversable(parent); err != nil {
				return err
			}
		}
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		return os.Chmod(dir, 0o755)
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is not a directory", dir)
	case os.Geteuid() == 0:
		return os.Chmod(dir, info.Mode()|0o011)
	}
	return nil
}
