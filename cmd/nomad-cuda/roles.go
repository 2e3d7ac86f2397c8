package main

import (
	"fmt"

	"github.com/nomad-cuda/nomad-cuda/driver/supervisor"
	"github.com/nomad-cuda/nomad-cuda/health/gpu"
)

// runRole is a process that the driver has started. These are not for users.
func runRole(role string, args []string, s streams) int {
	switch role {
	case supervisor.Role:
		return supervisor.Main(args, s.in, s.err)
	case gpu.ProbeRole:
		return gpu.ProbeMain(args, s.err)
	default:
		return s.fail(fmt.Errorf("unknown internal role %q", role))
	}
}
