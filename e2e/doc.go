// Package e2e tests the product as operators use it, on real Nomad and Consul
// with simulated GPUs. The tests have the build tag e2e: run make test-e2e.
package e2e
