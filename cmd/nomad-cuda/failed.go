package main

import "flag"

func failedCommand() command {
	return command{name: "failed", define: func(*flag.FlagSet) action { return nil }}
}
