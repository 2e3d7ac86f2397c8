package agentconf

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Obstacle is something in an agent's set-up that keeps the plugins from working.
type Obstacle struct{ Problem, Remedy string }

// Obstacles lists those that are the operator's to remove.
func (a *Agent) Obstacles() []Obstacle {
	var found []Obstacle
	client := a.settings.Block("client")
	if !client.Flag("enabled") {
		found = append(found, Obstacle{"these files do not enable the agent's client", "Set client { enabled = true }: only a client runs plugins."})
	}
	// Nomad still takes the older names.
	for option, mustList := range map[string]bool{"driver.allowlist": true, "driver.whitelist": true, "driver.denylist": false, "driver.blacklist": false} {
		drivers := strings.FieldsFunc(client.Block("options").Text(option), func(r rune) bool { return r == ',' || r == ' ' })
		if len(drivers) > 0 && slices.Contains(drivers, "cuda") != mustList {
			found = append(found, Obstacle{"the client's " + option + " keeps the cuda driver out", "Change that option in client { options }."})
		}
	}
	return append(found, a.rivals()...)
}

// Nvidia returns the block of nomad-device-nvidia, under any of its names.
func (a *Agent) Nvidia() (label string, block Plugin) {
	for _, label := range slices.Sorted(maps.Keys(a.Plugins)) {
		if isNvidia(label) {
			return label, a.Plugins[label]
		}
	}
	return "", Plugin{}
}

func isNvidia(name string) bool {
	return strings.HasPrefix(name, "nomad-device-nvidia") || strings.HasPrefix(name, "nvidia-gpu")
}

// rivals finds nomad-device-nvidia. Its block alone counts, since the program may
// come back with the next package upgrade.
func (a *Agent) rivals() []Obstacle {
	const clash = " offers the same GPUs, and always as healthy"
	var found []Obstacle
	label, block := a.Nvidia()
	if label != "" && block.Config.Text("enabled") != "false" {
		found = append(found, Obstacle{
			fmt.Sprintf("%s configures %s, which%s", block.File, label, clash), fmt.Sprintf("Delete the block plugin %q from %s.", label, block.File),
		})
	}
	entries, _ := os.ReadDir(a.PluginDir)
	for _, entry := range entries {
		if name := entry.Name(); isNvidia(name) && a.Plugins[name].Config.Text("enabled") != "false" {
			path := filepath.Join(a.PluginDir, name)
			found = append(found, Obstacle{path + clash, "Move " + path + " out of that directory."})
		}
	}
	return found
}
