package driver

import (
	"time"

	"github.com/prometheus/procfs"

	"github.com/nomad-cuda/nomad-cuda/driver/cgroup"
	"github.com/nomad-cuda/nomad-cuda/internal/proc"
)

// clockTick is the unit of CPU time in /proc, on every Linux.
const clockTick = 10 * time.Millisecond

// Usage is what a task's processes consume.
type Usage struct {
	At time.Time
	cgroup.Usage
	// Full is set if a cgroup gave the figures. Otherwise there are only User,
	// System and RSS.
	Full bool
	// CoreMHz is what a whole CPU counts as in Nomad, or 0 if that is unknown.
	CoreMHz float64
}

// Usage measures a task.
func (d *Driver) Usage(id string) (Usage, error) {
	t, err := d.task(id)
	if err != nil {
		return Usage{}, err
	}
	usage, status := Usage{At: time.Now()}, t.supervisor.Status()
	if t.Cores > 0 {
		usage.CoreMHz = float64(t.MHz) / t.Cores
	}
	if measured, ok := t.Cgroup.Usage(); ok {
		usage.Usage, usage.Full = measured, true
		return usage, nil
	}
	if status.Over() || status.Supervisor == 0 {
		return usage, nil
	}
	for _, pid := range proc.Descendants(status.Supervisor) {
		process, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		if stat, err := process.Stat(); err == nil {
			usage.User += time.Duration(int(stat.UTime)+stat.CUTime) * clockTick
			usage.System += time.Duration(int(stat.STime)+stat.CSTime) * clockTick
			usage.RSS += uint64(stat.ResidentMemory())
		}
	}
	return usage, nil
}
