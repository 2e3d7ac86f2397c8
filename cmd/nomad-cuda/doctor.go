package main

import "flag"

func doctorCommand() command {
	return command{name: "doctor", define: func(*flag.FlagSet) action { return nil }}
}
