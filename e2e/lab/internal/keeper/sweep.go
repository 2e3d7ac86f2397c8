package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// AllocDir is where, under its keeper's directory, a Nomad client must keep
	// its allocations for their cgroups to be found.
	AllocDir = "nomad/alloc"

	cgroupRoot   = "/sys/fs/cgroup"
	uuidPattern  = "????????-????-????-????-????????????"
	killTimeout  = 30 * time.Second
	killInterval = 10 * time.Millisecond
)

func sweep(dir string) error {
	errs := []error{killDescendants(dir), Unmount(dir)}
	for _, cgroup := range slices.Backward(taskCgroups(dir)) {
		errs = append(errs, os.Remove(cgroup))
	}
	return errors.Join(errs...)
}

// killDescendants kills a generation at a time. Only children are signalled,
// whose ids cannot be reused before we reap them; their own children become
// ours. So agents are gone before they can react to their tasks' deaths.
func killDescendants(dir string) error {
	for deadline := time.Now().Add(killTimeout); ; time.Sleep(killInterval) {
		if _, more := reap(); !more {
			return nil
		}
		family, err := children()
		if err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("processes %v outlived SIGKILL by %v", family[os.Getpid()], killTimeout)
		}
		for _, pid := range family[os.Getpid()] {
			_ = unix.Kill(pid, unix.SIGKILL) // a survivor is reported above
		}
		// On cgroup v1 a frozen process does not die until it is thawed.
		for _, cgroup := range taskCgroups(dir) {
			_ = os.WriteFile(filepath.Join(cgroup, "freezer.state"), []byte("THAWED"), 0) // most have no freezer
		}
	}
}

// taskCgroups lists, parents first, the cgroups named after one of the client's
// allocations and those below them. Their parents are left alone: every Nomad
// client on the machine shares them.
func taskCgroups(dir string) []string {
	if os.Geteuid() != 0 {
		return nil
	}
	allocations, _ := fs.Glob(os.DirFS(filepath.Join(dir, AllocDir)), uuidPattern) // the pattern is valid
	if len(allocations) == 0 {
		return nil
	}
	var cgroups []string
	// Others' cgroups come and go during the walk, so errors mean nothing.
	_ = filepath.WalkDir(cgroupRoot, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.ContainsFunc(allocations, func(id string) bool { return strings.Contains(path, id) }) {
			cgroups = append(cgroups, path)
		}
		return nil
	})
	return cgroups
}

var mountPathUnescaper = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// Unmount detaches everything that is mounted below dir.
func Unmount(dir string) error {
	table, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	var errs []error
	for _, line := range slices.Backward(strings.Split(string(table), "\n")) {
		fields := strings.Split(line, " ")
		if len(fields) < 2 {
			continue
		}
		if path := mountPathUnescaper.Replace(fields[1]); strings.HasPrefix(path, dir+"/") {
			err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
			if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) { // gone with its parent
				errs = append(errs, fmt.Errorf("unmount %s: %w", path, err))
			}
		}
	}
	return errors.Join(errs...)
}
