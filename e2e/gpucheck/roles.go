package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/nomad-cuda/nomad-cuda/health/gpu/probe"
)

// The files of the bundle that lie beside this program.
const (
	productFile      = "nomad-cuda"
	exampleModelFile = "transport.mps"
)

// The roles in which this program is a task. Each takes a CUDA library, and then
// a UUID or, for the bandwidth, a number of nonzeros.
const (
	provokeRole   = "provoke"
	spinRole      = "spin"
	bandwidthRole = "bandwidth"
)

// spinning is what the spin role prints once a kernel is under way.
const spinning = "a kernel is running"

// A probe's parent-death signal survives an exec only from the first thread.
func init() { runtime.LockOSThread() }

// runRole hands every role but its own to nomad-cuda, so that the supervisor,
// the probes and the solver under test are the product's binary.
func runRole(role string, args []string) int {
	var err error
	switch {
	case role != provokeRole && role != spinRole && role != bandwidthRole:
		var product string
		if product, err = bundled(productFile); err == nil {
			err = fmt.Errorf("cannot run %s: %w", product, syscall.Exec(product, os.Args, os.Environ()))
		}
	case len(args) != 2:
		err = errors.New("this role takes two arguments")
	case role == bandwidthRole:
		err = measureBandwidth(args[0], args[1])
	case role == provokeRole:
		// The Xid can have the driver stop the task before it has printed its error.
		signal.Ignore(syscall.SIGTERM, syscall.SIGINT)
		err = probe.ProvokeIllegalAddress(args[0], args[1])
	default:
		err = probe.Spin(args[0], args[1], func() { fmt.Fprintln(os.Stderr, spinning) })
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		return 1
	}
	return 0
}

// bundled returns the path of a file of the bundle.
func bundled(name string) (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	path := filepath.Join(filepath.Dir(program), name)
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("the bundle is incomplete: %w", err)
	}
	return path, nil
}
