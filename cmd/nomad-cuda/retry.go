package main

import "flag"

func retryCommand() command {
	return command{name: "retry", define: func(*flag.FlagSet) action { return nil }}
}
