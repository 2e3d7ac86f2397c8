package driver

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/solver/options"
)

// The variables by which a reservation names its GPUs, as UUIDs.
const (
	CUDAVisibleDevices   = "CUDA_VISIBLE_DEVICES"
	NVIDIAVisibleDevices = "NVIDIA_VISIBLE_DEVICES"
)

// TaskSpec is a task as Nomad describes it.
type TaskSpec struct {
	ID, Name                string
	Namespace, JobID, Alloc string
	NodeID, NodeName        string

	// Either Solve or Command is set.
	Solve   *Solve
	Command string
	Args    []string

	MaxMoves   int
	ScanOutput bool
	// TemporaryCodes is nil for the driver's own list.
	TemporaryCodes []int

	User string
	// DeviceEnv is the device plugin's reservation.
	Env, DeviceEnv map[string]string
	// AllocDir holds the task's directory. Stdout and Stderr are its log FIFOs.
	AllocDir, Stdout, Stderr string
}

// Solve is a run of the built-in solver. Paths start at the task's directory.
type Solve struct {
	options.Options
	Model  string
	Output string
	Relax  bool
}

func (s TaskSpec) dir() string { return filepath.Join(s.AllocDir, s.Name) }

func (d *Driver) attempt(s TaskSpec) health.Attempt {
	attempt := health.Attempt{
		ID: s.ID, Namespace: s.Namespace, Job: s.JobID, Alloc: s.Alloc, Name: s.Name, Node: s.NodeName, AllocDir: s.AllocDir,
		MaxMoves: s.MaxMoves, TemporaryCodes: s.TemporaryCodes,
	}
	if s.TemporaryCodes == nil {
		attempt.TemporaryCodes = d.config.TemporaryCodes
	}
	// Only the reservation counts: a job can set any variable of its own.
	if ids := s.DeviceEnv[NVIDIAVisibleDevices]; ids != "" {
		attempt.GPUs = strings.Split(ids, ",")
	}
	return attempt
}

// arguments returns the solver's command line, after the program's name.
func (s Solve) arguments(cudaLibrary string, hasGPU bool) ([]string, error) {
	backend := s.Backend
	switch {
	case backend == options.CUDA && !hasGPU:
		return nil, fmt.Errorf(`solve.backend is %q, but the task has no GPU: add device "nvidia/gpu" to its resources`, backend)
	case backend == options.Auto && hasGPU:
		backend = options.CUDA
	case backend == options.Auto:
		backend = options.CPU
	}
	args := []string{
		"solve", "-json",
		"-backend=" + string(backend),
		"-cuda-library=" + cudaLibrary,
		"-tolerance=" + strconv.FormatFloat(s.Tolerance, 'g', -1, 64),
		"-relax=" + strconv.FormatBool(s.Relax),
	}
	if s.TimeLimit > 0 {
		args = append(args, "-time-limit="+s.TimeLimit.String())
	}
	if s.Threads > 0 {
		args = append(args, "-threads="+strconv.Itoa(s.Threads))
	}
	if s.Output != "" {
		args = append(args, "-output="+s.Output)
	}
	return append(args, "--", s.Model), nil
}
