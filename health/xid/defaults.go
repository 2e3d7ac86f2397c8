package xid

import (
	"slices"
	"strings"
)

// byDefault follows the recovery actions in NVIDIA's Xid catalogue.
func byDefault(n int, detail string) Entry {
	switch {
	case n >= 144 && n <= 150:
		return linkError(strings.ToLower(detail))
	case n == 154:
		return recoveryAction(strings.ToLower(detail))
	case n >= 0 && n < len(fixed) && fixed[n].Class != "":
		return fixed[n]
	}
	return Entry{Warn, "unrecognised driver report"}
}

// fixed holds the Xids whose number says it all.
var fixed = [...]Entry{
	8:   {Application, "GPU channel timed out"},
	13:  {Application, "graphics engine exception"},
	31:  {Application, "GPU memory page fault"},
	32:  {Application, "corrupt command stream"},
	38:  {Warn, "firmware watchdog fired"},
	43:  {Ignore, "channel stopped after a program's fault"},
	44:  {Warn, "fault during a context switch"},
	45:  {Ignore, "clean-up after a kill or an earlier error"},
	46:  {Device, "GPU timed out"},
	48:  {Device, "double-bit ECC error"},
	54:  {Retire, "auxiliary power is not connected"},
	62:  {Device, "internal microcontroller halted"},
	63:  {Warn, "memory row or page marked for remapping"},
	64:  {Retire, "memory row or page could not be remapped"},
	68:  {Application, "video decoder fault"},
	69:  {Application, "graphics engine class error"},
	74:  {Device, "NVLink error"},
	79:  {Device, "GPU has fallen off the bus"}, // not Retire: a GPU that comes back returns by itself
	92:  {Warn, "high rate of single-bit ECC errors"},
	94:  {Application, "contained memory error"},
	95:  {Device, "uncontained memory error"},
	109: {Device, "context switch timed out"},
	110: {Device, "security fault"},
	119: {Device, "GSP firmware did not answer"},
	120: {Device, "GSP firmware error"},
	121: {Warn, "corrected chip-to-chip link error"},
	140: {Device, "unrecovered ECC error"},
	143: {Device, "GPU initialisation failed"},
	158: {Device, "fatal GPU timeout"},
}

// linkError reads the severity from the end, since the detail starts with a
// process's name, which could be anything.
func linkError(detail string) Entry {
	for _, word := range slices.Backward(strings.Fields(detail)) {
		switch strings.Trim(word, ",") {
		case "fatal":
			return Entry{Device, "fatal NVLink error"}
		case "nonfatal", "non-fatal":
			return Entry{Warn, "non-fatal NVLink error"}
		}
	}
	return Entry{Warn, "NVLink error of unknown severity"}
}

// recoveryAction reads "... changed from 0x0 (None) to 0x1 (GPU Reset Required)".
func recoveryAction(detail string) Entry {
	var action string
	if i := strings.LastIndex(detail, " to "); i >= 0 {
		action = detail[i:]
	}
	switch {
	case strings.Contains(action, "reboot"):
		return Entry{Device, "the driver asks for a reboot"}
	case strings.Contains(action, "reset"):
		return Entry{Device, "the driver asks for a reset"}
	case strings.Contains(action, "drain"):
		return Entry{Device, "the driver asks for work to be drained"}
	case strings.Contains(action, "none"):
		return Entry{Ignore, "the driver asks for no recovery"}
	}
	return Entry{Warn, "the driver's recovery action changed"}
}
