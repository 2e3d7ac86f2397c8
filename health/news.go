package health

import "slices"

// IsNewsTo reports whether a poll may change a state. One that repeats what the
// state holds need not be applied.
func (e Polled) IsNewsTo(state State) bool {
	gpu, ok := state.GPUs[e.GPU]
	return !ok || e.UncorrectedECC != gpu.UncorrectedECC ||
		!slices.Equal(e.Faults, gpu.Conditions) || !slices.Equal(e.Warnings, gpu.Warnings)
}
