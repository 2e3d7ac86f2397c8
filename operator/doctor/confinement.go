package doctor

import (
	"fmt"
	"strconv"
	"strings"
)

// checkConfinement prefers the node's attributes in Nomad, which the driver worked
// out with the agent's privileges, to what this process finds with its own.
func (n *node) checkConfinement(r *Report, attributes map[string]string) {
	const prefix = "driver.cuda.confinement."
	own := n.config.Confinement.Enforcement()
	claims, cgroups, landlock, whose := own.Claims(), own.Cgroups.Version, own.Landlock, " (for an agent with this command's privileges)"
	if _, shown := attributes[prefix+"user"]; shown {
		for claim := range claims {
			claims[claim] = attributes[prefix+claim] == "true"
		}
		cgroups, _ = strconv.Atoi(attributes[prefix+"cgroup_version"])
		landlock, _ = strconv.Atoi(attributes[prefix+"landlock_abi"])
		whose = ""
	}
	judge := func(check, found, remedy string, wanted ...string) {
		var lacking []string
		for _, claim := range wanted {
			if !claims[claim] {
				lacking = append(lacking, claim)
			}
		}
		if len(lacking) == 0 {
			r.ok(check, "%s; enforced: %s%s", found, strings.Join(wanted, ", "), whose)
		} else {
			r.add(Warning, check, remedy, "%s; not enforced: %s%s", found, strings.Join(lacking, ", "), whose)
		}
	}

	judge("cgroups", versioned("version", cgroups),
		"Run the agent as root, with the memory, cpu and pids controllers writable in /sys/fs/cgroup.", "memory", "cpu", "pids")
	if !n.config.Confinement.Enabled {
		r.add(Warning, "confinement", "Set confinement.enabled = true.", "turned off: a task can open any GPU, and any file of its user")
		return
	}
	judge("confinement", "users and mount namespaces", "Run the agent as root, with CAP_SYS_ADMIN.", "user", "mounts", "files", "devices", "sockets")
	judge("landlock", versioned("ABI", landlock),
		"Boot Linux 6.12 or later with landlock in its lsm= list, or give jobs that distrust each other different users.", "tracing", "signals")
}

func versioned(name string, version int) string {
	if version == 0 {
		return "none is usable"
	}
	return fmt.Sprint(name, " ", version)
}
