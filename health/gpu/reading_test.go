package gpu

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/nomad-cuda/nomad-cuda/health"
)

// recoveringCard answers only the question of its recovery action.
type recoveringCard struct {
	nvml.Device
	call, field nvml.Return
	action      nvml.DeviceGpuRecoveryAction
}

func (c recoveringCard) GetFieldValues(fields []nvml.FieldValue) nvml.Return {
	fields[0].NvmlReturn = uint32(c.field)
	binary.NativeEndian.PutUint32(fields[0].Value[:], uint32(c.action))
	return c.call
}

func TestAFailedReadDoesNotClearARequestForAReset(t *testing.T) {
	for name, tc := range map[string]struct {
		then   recoveringCard
		stands bool
	}{
		"the call fails":        {recoveringCard{call: nvml.ERROR_UNKNOWN}, true},
		"the field fails":       {recoveringCard{field: nvml.ERROR_TIMEOUT}, true},
		"no action is needed":   {recoveringCard{action: nvml.GPU_RECOVERY_ACTION_NONE}, false},
		"there's no such field": {recoveringCard{field: nvml.ERROR_NOT_SUPPORTED}, false},
	} {
		policy, now := health.DefaultPolicy(), time.Unix(1e9, 0)
		state, _ := policy.Step(health.State{}, health.Surveyed{GPUs: []string{"A"}, Coverage: health.Complete}, now)
		for _, card := range []recoveringCard{{action: nvml.GPU_RECOVERY_ACTION_GPU_RESET}, tc.then} {
			poll := health.Polled{GPU: "A"}
			readRecoveryAction(card, &poll)
			state, _ = policy.Step(state, poll, now)
		}
		if got := state.GPUs["A"].Conditions; slices.Contains(got, wantsReset) != tc.stands {
			t.Errorf("%s: the conditions are %v", name, got)
		}
	}
}
