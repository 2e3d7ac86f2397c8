package driver

import (
	"os"
	"syscall"
)

// EndLogs tells Nomad's log collector that a task which failed to start has no
// output. Otherwise the collector waits 2 s for each stream before the
// allocation can fail, and a move takes 4 s longer.
func EndLogs(spec TaskSpec) {
	for _, path := range []string{spec.Stdout, spec.Stderr} {
		if fifo, err := os.OpenFile(path, os.O_WRONLY|syscall.O_NONBLOCK|syscall.O_NOFOLLOW|syscall.O_NOCTTY, 0); err == nil {
			fifo.Close()
		}
	}
}
