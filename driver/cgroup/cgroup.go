// Package cgroup gives each start of a task a control group of its own, on
// cgroup v1 or v2: to limit it, measure it, and find all its processes.
package cgroup

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// Root is where Nomad, too, expects the hierarchies.
	Root = "/sys/fs/cgroup"
	// parent is Nomad's on v1. Sharing it weighs these tasks against its others.
	parent = "nomad"
)

// The controllers in use.
const (
	Memory  = "memory"
	CPU     = "cpu"
	PIDs    = "pids"
	cpuacct = "cpuacct"
	cpuset  = "cpuset"
)

// Host is what a machine offers this process.
type Host struct {
	Root string
	// Version is 1 or 2, or 0 if no cgroup can be made.
	Version     int
	Controllers []string
}

// Detect looks at [Root], once.
var Detect = sync.OnceValue(func() Host { return HostAt(Root) })

// HostAt looks at the hierarchies mounted at or directly below root.
func HostAt(root string) Host {
	writable := func(dir string) bool { return unix.Access(filepath.Join(dir, "cgroup.procs"), unix.W_OK) == nil }
	host := Host{Root: root}
	if controllers, err := os.ReadFile(filepath.Join(root, "cgroup.controllers")); err == nil && writable(root) {
		host.Version, host.Controllers = 2, strings.Fields(string(controllers))
		return host
	}
	for _, controller := range []string{Memory, CPU, PIDs, cpuacct} {
		if writable(filepath.Join(root, controller)) {
			host.Version, host.Controllers = 1, append(host.Controllers, controller)
		}
	}
	return host
}

// Has reports whether a controller can be used.
func (h Host) Has(controller string) bool { return slices.Contains(h.Controllers, controller) }

// Group names a control group, which may not exist yet or any longer. The zero
// Group is none, and all its methods do nothing.
type Group struct {
	// V2 is its directory on cgroup v2. V1 has one for each controller.
	V2 string            `json:"v2,omitempty"`
	V1 map[string]string `json:"v1,omitempty"`
	// SharedCPUs is a v1 cpuset of Nomad's, which is joined and never removed.
	SharedCPUs string `json:"shared_cpus,omitempty"`
}

// Plan names a group. assigned is the path that Nomad gives the task: on v2 a
// group that outlasts its restarts, and on v1 a cpuset.
func (h Host) Plan(name, assigned string, limits Limits) Group {
	_, missing := os.Stat(assigned)
	switch {
	case h.Version == 2 && missing == nil:
		return Group{V2: filepath.Join(assigned, name)}
	case h.Version != 1:
		return Group{}
	}
	g := Group{V1: map[string]string{}}
	for _, controller := range h.Controllers {
		g.V1[controller] = filepath.Join(h.Root, controller, parent, name)
	}
	if missing == nil {
		g.SharedCPUs = assigned
	} else if _, err := os.Stat(filepath.Dir(assigned)); err == nil && assigned != "" && limits.CPUs != "" {
		g.V1[cpuset] = filepath.Join(filepath.Dir(assigned), name)
	}
	return g
}

// Dirs lists the group's own directories.
func (g Group) Dirs() []string {
	if g.V2 != "" {
		return []string{g.V2}
	}
	return slices.Sorted(maps.Values(g.V1))
}

// Processes lists the members, including those that have begun to exit.
func (g Group) Processes() []int {
	var pids []int
	for _, dir := range g.Dirs() {
		for field := range strings.FieldsSeq(read(dir, "cgroup.procs")) {
			// A process of another pid namespace is listed as 0.
			if pid, _ := strconv.Atoi(field); pid > 0 {
				pids = append(pids, pid)
			}
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

// Remove removes whatever is left of the group, which must be empty.
func (g Group) Remove() error {
	var errs []error
	for _, dir := range g.Dirs() {
		if err := unix.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, &fs.PathError{Op: "remove", Path: dir, Err: err})
		}
	}
	return errors.Join(errs...)
}

// read returns "" for a file that is missing, as with its controller.
func read(dir, file string) string {
	if dir == "" {
		return ""
	}
	text, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.TrimSpace(string(text))
}
