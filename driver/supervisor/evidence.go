package supervisor

import (
	"strings"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/health/scan"
	"github.com/nomad-cuda/nomad-cuda/solver/exitcode"
)

// deviceBusy is the CUDA error of a GPU that is still another process's.
const deviceBusy = 46

// Evidence puts a status in the terms of the rules. The exit is nil while the
// task runs. The exit code means something only if it is the built-in solver's.
func (s Status) Evidence(solver bool) ([]health.Fault, *health.Exit) {
	if s.StartError != "" {
		return nil, &health.Exit{Code: 1, Unstarted: true, Detail: s.StartError}
	}
	failed := s.Exit != nil && !s.Exit.Succeeded() && !s.Exit.Interrupted
	var faults []health.Fault
	var cause health.Cause
	var detail string
	for _, finding := range s.Findings {
		switch {
		case finding.Class == scan.Sticky:
			faults = append(faults, sticky(finding.Reason))
		case finding.Code == deviceBusy:
			cause, detail = health.Temporary, finding.Reason
		case finding.Class == scan.Device && (finding.Conclusive() || failed):
			// Any program can print this, so it must not count against the GPU
			// by itself, or one job could retire a fleet.
			faults = append(faults, health.Fault{Kind: health.Sticky, Reason: "the task reported a device error: " + finding.Reason})
		case finding.Class == scan.OOM:
			cause = health.OutOfGPUMemory
		}
	}
	if s.Exit == nil {
		return faults, nil
	}

	exit := *s.Exit
	if cause != "" {
		exit.Cause, exit.Detail = cause, detail
	}
	if !solver {
		return faults, &exit
	}
	complaint := strings.TrimPrefix(s.LastWords, "Error: ")
	switch exit.Code {
	case exitcode.Sticky:
		if len(faults) == 0 {
			faults = append(faults, sticky(complaint))
		}
	case exitcode.DeviceFault:
		if cause != health.Temporary {
			faults = append(faults, health.Fault{Kind: health.Device, Reason: "the solver reported a device error: " + complaint})
		}
	case exitcode.GPUMemory:
		exit.Cause = health.OutOfGPUMemory
	case exitcode.InvalidModel, exitcode.Usage:
		// The complaint may quote the model, and that is no evidence of a fault.
		faults, exit.Cause, exit.Detail = nil, health.Invalid, complaint
	}
	return faults, &exit
}

func sticky(reason string) health.Fault {
	return health.Fault{Kind: health.Sticky, Reason: "sticky CUDA error: " + reason}
}
