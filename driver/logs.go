package driver

import (
	"os"
	"syscall"

	"github.com/nomad-cuda/nomad-cuda/internal/beneath"
)

// EndLogs tells Nomad's log collector that a task which failed to start has no
// output. Otherwise the collector waits 2 s for each stream before the
// allocation can fail, and a move takes 4 s longer.
func EndLogs(spec TaskSpec) {
	for _, path := range []string{spec.Stdout, spec.Stderr} {
		rel, _ := beneath.Rel(spec.AllocDir, path)
		if fifo, err := beneath.Open(spec.AllocDir, rel, os.O_WRONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY); err == nil {
			fifo.Close()
		}
	}
}
