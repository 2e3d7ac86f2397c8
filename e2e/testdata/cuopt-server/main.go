// Command cuopt-server stands in for python -m cuopt_server.cuopt_service. Like
// that, it leaves the GPU to a worker, and stays healthy when the worker fails.
package main

import (
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
)

// worker is the simulator's CUDA program, set by the linker.
var worker string

func main() {
	module, ip, port := flag.String("m", "", ""), flag.String("ip", "", ""), flag.String("port", "", "")
	if flag.Parse(); *module != "cuopt_server.cuopt_service" || flag.NArg() > 0 {
		log.Fatalf("unknown arguments %q", os.Args[1:])
	}
	if !net.ParseIP(*ip).IsLoopback() {
		log.Fatalf("%q is no loopback address", *ip)
	}
	work := exec.Command(os.ExpandEnv(worker), "loop")
	work.Stdout, work.Stderr = os.Stdout, os.Stderr
	if err := work.Start(); err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("GET /cuopt/health", func(http.ResponseWriter, *http.Request) {})
	log.Fatal(http.ListenAndServe(net.JoinHostPort(*ip, *port), nil))
}
