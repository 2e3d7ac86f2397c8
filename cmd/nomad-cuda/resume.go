package main

import (
	"flag"

	"github.com/nomad-cuda/nomad-cuda/health"
)

func resumeCommand() command {
	const about = `Brings back a GPU that is drained, retired or quarantined, and clears its strikes. Given only a
node, it ends the node's drain and clears its count of failed jobs; a GPU that is out for a reason of its own stays
out. Each GPU gets work only once it has passed its probes.`
	return orderCommand(health.VerbResume, "Bring a GPU or a node back, after probes", about, func(flags *flag.FlagSet) func(*health.Order) error {
		reason, force := reasonFlag(flags), flags.Bool("force", false, "Skip the probes.")
		return func(order *health.Order) error {
			order.Reason, order.Force = *reason, *force
			return checkReason(*reason)
		}
	})
}
