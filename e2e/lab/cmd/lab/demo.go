package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	labdemo "github.com/nomad-cuda/nomad-cuda/e2e/lab/internal/demo"
)

func demo(*flag.FlagSet) action {
	return func(ctx context.Context, args []string) error {
		if len(args) > 0 {
			return usageError(fmt.Sprintf("unexpected argument %q", args[0]))
		}
		// A terminal or a pager that goes away is no reason to leave files behind.
		ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGPIPE)
		defer stop()
		return labdemo.Run(ctx, os.Stdout, os.Stderr)
	}
}
