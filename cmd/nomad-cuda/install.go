package main

import "flag"

func installCommand() command {
	return command{name: "install", define: func(*flag.FlagSet) action { return nil }}
}
