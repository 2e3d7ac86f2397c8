package main

import "flag"

func submitCommand() command {
	return command{name: "submit", define: func(*flag.FlagSet) action { return nil }}
}
