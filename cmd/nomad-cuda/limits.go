package main

import "flag"

func limitsCommand() command {
	return command{name: "limits", define: func(*flag.FlagSet) action { return nil }}
}
