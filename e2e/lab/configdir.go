package lab

import (
	"fmt"
	"os"
	"path/filepath"
)

// UseConfigDir moves the Nomad client's configuration into dir, and has it read all
// the files there, as a packaged agent does. Call it from [NodeConfig.Prepare].
func (n *Node) UseConfigDir(dir string) error {
	if err := makeTraversable(dir); err != nil {
		return err
	}
	for i, file := range n.ConfigPaths() {
		if err := os.Rename(file, filepath.Join(dir, fmt.Sprintf("nomad-%d.hcl", i))); err != nil {
			return err
		}
	}
	n.Agent.command.Args = []string{"agent", "-config", dir}
	return nil
}

// ConfigPaths are the values of the Nomad client's -config flags.
func (n *Node) ConfigPaths() []string {
	var paths []string
	for i, arg := range n.Agent.command.Args {
		if arg == "-config" {
			paths = append(paths, n.Agent.command.Args[i+1])
		}
	}
	return paths
}
