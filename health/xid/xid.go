// Package xid says what each of the NVIDIA driver's Xid reports means for a GPU.
package xid

import (
	"fmt"
	"maps"
	"slices"
)

// Class is what an Xid does to its GPU.
type Class string

const (
	// Ignore is routine, such as the clean-up after a killed process.
	Ignore Class = "ignore"
	// Warn is shown to operators; the GPU stays in service.
	Warn Class = "warn"
	// Application means that a program's context is dead.
	Application Class = "application"
	// Device takes the GPU out until it passes its probes.
	Device Class = "device"
	// Retire takes the GPU out until a person has seen to it.
	Retire Class = "retire"
)

// maxXid is also the number that NVML gives an Xid it cannot identify.
const maxXid = 999

// Entry is the table's answer for one report.
type Entry struct {
	Class   Class
	Meaning string
}

// Table classifies Xids. Its zero value is the default table.
type Table struct {
	overrides map[int]Class
}

// NewTable returns the default table with the listed Xids moved to the given
// classes. An override holds whatever the report's detail says.
func NewTable(overrides map[Class][]int) (Table, error) {
	t := Table{overrides: map[int]Class{}}
	for _, class := range slices.Sorted(maps.Keys(overrides)) {
		switch class {
		case Ignore, Warn, Application, Device, Retire:
		default:
			return Table{}, fmt.Errorf("unknown Xid class %q: use ignore, warn, application, device or retire", class)
		}
		for _, n := range overrides[class] {
			switch earlier, listed := t.overrides[n]; {
			case n < 1 || n > maxXid:
				return Table{}, fmt.Errorf("the Xid %d under %s is out of range: use 1 to %d", n, class, maxXid)
			case listed && earlier == class:
				return Table{}, fmt.Errorf("the Xid %d is listed twice under %s", n, class)
			case listed:
				return Table{}, fmt.Errorf("the Xid %d is listed twice, under %s and %s", n, earlier, class)
			}
			t.overrides[n] = class
		}
	}
	return t, nil
}

// Lookup classifies Xid n. detail is the kernel line's text after the number,
// or "" for an NVML event, which carries none.
func (t Table) Lookup(n int, detail string) Entry {
	entry := byDefault(n, detail)
	if class, ok := t.overrides[n]; ok {
		entry.Class = class
	}
	return entry
}
