package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
)

// Limits bound a group. A zero field sets no limit.
type Limits struct {
	// MemoryBytes includes swap. Up to ReservedBytes are reclaimed last.
	MemoryBytes, ReservedBytes int64
	// CPUShares weigh the group against others, on the scale of cgroup v1.
	CPUShares int64
	// Cores caps the CPU time, even on an idle machine.
	Cores float64
	// CPUs are reserved cores, such as "0-3".
	CPUs string
	PIDs int64
}

// The kernel's bounds. Times are in microseconds.
const (
	minShares, maxShares = 2, 262144
	maxWeight            = 10000
	period, minQuota     = 100_000, 1000
)

func (l Limits) shares() int64 { return min(max(l.CPUShares, minShares), maxShares) }

func (l Limits) quota() int64 { return max(int64(math.Round(l.Cores*period)), minQuota) }

// setting is one value for one file of a group.
type setting struct {
	wanted    bool
	dir, file string
	value     any
}

// Create makes the group. A limit whose controller is missing is left out.
func (g Group) Create(limits Limits) error {
	for _, dir := range g.Dirs() {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return fmt.Errorf("making the task's cgroup: %w", err)
		}
	}
	settings := g.settingsV1(limits)
	if g.V2 != "" {
		settings = g.settingsV2(limits)
	}
	for _, s := range settings {
		if !s.wanted || s.dir == "" {
			continue
		}
		file, err := os.OpenFile(filepath.Join(s.dir, s.file), os.O_WRONLY, 0)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err == nil {
			_, err = fmt.Fprint(file, s.value)
			file.Close()
		}
		if err != nil {
			return fmt.Errorf("limiting the task to %v: %w", s.value, err)
		}
	}
	return nil
}

func (g Group) settingsV1(l Limits) []setting {
	return []setting{
		{l.MemoryBytes > 0, g.V1[Memory], "memory.limit_in_bytes", l.MemoryBytes},
		{l.MemoryBytes > 0, g.V1[Memory], "memory.memsw.limit_in_bytes", l.MemoryBytes},
		{l.ReservedBytes > 0, g.V1[Memory], "memory.soft_limit_in_bytes", l.ReservedBytes},
		{l.CPUShares > 0, g.V1[CPU], "cpu.shares", l.shares()},
		{l.Cores > 0, g.V1[CPU], "cpu.cfs_period_us", period},
		{l.Cores > 0, g.V1[CPU], "cpu.cfs_quota_us", l.quota()},
		{l.PIDs > 0, g.V1[PIDs], "pids.max", l.PIDs},
		{true, g.V1[cpuset], "cpuset.mems", read(filepath.Dir(g.V1[cpuset]), "cpuset.mems")},
		{true, g.V1[cpuset], "cpuset.cpus", l.CPUs},
	}
}

// settingsV2 puts what is relative to other tasks on Nomad's group, above ours.
func (g Group) settingsV2(l Limits) []setting {
	assigned := filepath.Dir(g.V2)
	var settings []setting
	for _, controller := range []string{Memory, CPU, PIDs} {
		settings = append(settings, setting{hasWord(read(assigned, "cgroup.controllers"), controller), assigned, "cgroup.subtree_control", "+" + controller})
	}
	return append(settings, []setting{
		{l.MemoryBytes > 0, g.V2, "memory.max", l.MemoryBytes},
		{l.MemoryBytes > 0, g.V2, "memory.swap.max", 0},
		{l.ReservedBytes > 0, assigned, "memory.low", l.ReservedBytes},
		{l.ReservedBytes > 0, g.V2, "memory.low", l.ReservedBytes},
		{l.CPUShares > 0, assigned, "cpu.weight", 1 + (l.shares()-minShares)*(maxWeight-1)/(maxShares-minShares)},
		{l.Cores > 0, g.V2, "cpu.max", fmt.Sprint(l.quota(), " ", period)},
		{l.CPUs != "", assigned, "cpuset.cpus", l.CPUs},
		{l.PIDs > 0, g.V2, "pids.max", l.PIDs},
	}...)
}
