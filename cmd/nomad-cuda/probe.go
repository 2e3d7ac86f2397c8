package main

import "github.com/nomad-cuda/nomad-cuda/health"

func probeCommand() command {
	const about = `Runs one probe on an idle GPU: a fresh process that makes a context, runs a kernel and checks the
result. A GPU that fails is quarantined. A pass changes nothing; resume is what brings a GPU back.`
	return orderCommand(health.VerbProbe, "Test an idle GPU now", about, noOptions)
}
