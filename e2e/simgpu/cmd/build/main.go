// Command build compiles the simulated GPU's libraries and programs into a directory.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/nomad-cuda/nomad-cuda/e2e/simgpu"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: build DIR")
		os.Exit(2)
	}
	if err := simgpu.Build(context.Background(), os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}
