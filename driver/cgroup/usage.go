package cgroup

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// clockTick is the unit of cpuacct.stat, on every Linux.
const clockTick = 10 * time.Millisecond

// Usage is what a group's processes, living and dead, have consumed.
type Usage struct {
	User, System     time.Duration
	ThrottledPeriods uint64
	Throttled        time.Duration
	// Memory is in bytes. Total is what counts against the limit.
	RSS, Cache, Swap, Total, Peak uint64
	// OOMKills counts the processes killed for lack of memory.
	OOMKills uint64
}

// Usage reports false if the group does not account for both CPU and memory.
func (g Group) Usage() (Usage, bool) {
	if g.V2 != "" {
		cpu, memory := table(g.V2, "cpu.stat"), table(g.V2, "memory.stat")
		return Usage{
			User: time.Duration(cpu["user_usec"]) * time.Microsecond, System: time.Duration(cpu["system_usec"]) * time.Microsecond,
			ThrottledPeriods: cpu["nr_throttled"], Throttled: time.Duration(cpu["throttled_usec"]) * time.Microsecond,
			RSS: memory["anon"], Cache: memory["file"], Swap: number(g.V2, "memory.swap.current"),
			Total: number(g.V2, "memory.current"), Peak: number(g.V2, "memory.peak"),
			OOMKills: table(g.V2, "memory.events")["oom_kill"],
		}, len(cpu) > 0 && len(memory) > 0
	}
	dir := g.V1[Memory]
	ticks, cpu, memory := table(g.V1[cpuacct], "cpuacct.stat"), table(g.V1[CPU], "cpu.stat"), table(dir, "memory.stat")
	return Usage{
		User: time.Duration(ticks["user"]) * clockTick, System: time.Duration(ticks["system"]) * clockTick,
		ThrottledPeriods: cpu["nr_throttled"], Throttled: time.Duration(cpu["throttled_time"]),
		RSS: memory["rss"], Cache: memory["cache"], Swap: memory["swap"],
		Total: number(dir, "memory.usage_in_bytes"), Peak: number(dir, "memory.max_usage_in_bytes"),
		OOMKills: table(dir, "memory.oom_control")["oom_kill"],
	}, len(ticks) > 0 && len(memory) > 0
}

func number(dir, file string) uint64 {
	n, _ := strconv.ParseUint(read(dir, file), 10, 64)
	return n
}

// table reads lines of a name and a number.
func table(dir, file string) map[string]uint64 {
	values := map[string]uint64{}
	for line := range strings.Lines(read(dir, file)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[name], _ = strconv.ParseUint(value, 10, 64)
	}
	return values
}

func hasWord(text, word string) bool { return slices.Contains(strings.Fields(text), word) }
