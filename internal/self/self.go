// Package self starts this binary again, in one of its internal roles.
package self

import (
	"os"
	"os/exec"
)

const (
	// Path is the running binary, even after an upgrade has replaced its file,
	// and even for a user who may not enter its directory.
	Path = "/proc/self/exe"
	// Name is what the new process is called. A plugin's own name would make it
	// a plugin again.
	Name = "nomad-cuda"
	// Subcommand comes before the role.
	Subcommand = "internal"
)

// Command returns the command that runs a role.
func Command(role string, args ...string) *exec.Cmd {
	return &exec.Cmd{Path: Path, Args: append([]string{Name, Subcommand, role}, args...)}
}

// TakeName has ps and top show [Name] for a process that was started as [Path],
// which they would call "exe".
func TakeName() {
	if os.Args[0] == Name {
		_ = os.WriteFile("/proc/self/comm", []byte(Name), 0)
	}
}
