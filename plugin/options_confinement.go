package plugin

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nomad-cuda/nomad-cuda/driver"
	"github.com/nomad-cuda/nomad-cuda/plugin/proto/sharedpb"
)

// confinementOptions has the fields of [driver.Confinement].
type confinementOptions struct {
	Enabled      bool     `hcl:"enabled"`
	ReadPaths    []string `hcl:"read_paths"`
	WritePaths   []string `hcl:"write_paths"`
	MaxPIDs      int64    `hcl:"max_pids" min:"0" max:"4194304"`
	CPUHardLimit bool     `hcl:"cpu_hard_limit"`
}

func (o confinementOptions) validate() error {
	return errors.Join(grantable("confinement.read_paths", o.ReadPaths), grantable("confinement.write_paths", o.WritePaths))
}

func grantable(option string, paths []string) error {
	var errs []error
	for i, path := range paths {
		ok := filepath.IsAbs(path) && filepath.Clean(path) != "/"
		errs = append(errs, require(ok, fmt.Sprintf("%s[%d]", option, i), path, "an absolute path other than /"))
	}
	return errors.Join(errs...)
}

// enforcementAttributes let a job insist on a protection, and show an operator
// those that a node lacks.
func enforcementAttributes(e driver.Enforcement) map[string]*sharedpb.Attribute {
	const prefix = "driver.cuda.confinement."
	attributes := map[string]*sharedpb.Attribute{
		prefix + "landlock_abi":   intAttribute(int64(e.Landlock), ""),
		prefix + "cgroup_version": intAttribute(int64(e.Cgroups.Version), ""),
		prefix + "unenforced":     textAttribute(unenforced(e)),
	}
	for claim, holds := range e.Claims() {
		attributes[prefix+claim] = boolAttribute(holds)
	}
	return attributes
}

func unenforced(e driver.Enforcement) string {
	claims := e.Claims()
	maps.DeleteFunc(claims, func(_ string, holds bool) bool { return holds })
	return strings.Join(slices.Sorted(maps.Keys(claims)), ",")
}
