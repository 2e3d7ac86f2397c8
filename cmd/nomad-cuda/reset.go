package main

import "github.com/nomad-cuda/nomad-cuda/health"

func resetCommand() command {
	const about = `Resets an idle GPU with nvidia-smi, whether or not allow_reset is set. One that was in service
returns after its probes; one that is drained or retired stays so.`
	return orderCommand(health.VerbReset, "Reset an idle GPU now", about, noOptions)
}
