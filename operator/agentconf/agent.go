// Package agentconf reads a Nomad agent's configuration files, for what bears on
// the two plugins.
package agentconf

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// DefaultDir is where Nomad's packages keep the configuration.
const DefaultDir = "/etc/nomad.d"

// Source is what the agent's command line says.
type Source struct {
	// Paths are files and directories, as in its -config flags.
	Paths []string
	// PluginDir is its -plugin-dir flag, if it has one.
	PluginDir string
}

// Agent is an agent's configuration, with its files merged.
type Agent struct {
	Source Source
	// Files are in the order in which the agent reads them.
	Files []string
	// DataDir is empty if no file sets it.
	DataDir, PluginDir string
	// Plugins is keyed by the label of the block, which is the plugin's file name.
	Plugins map[string]Plugin

	settings Block
}

// Plugin is a plugin block.
type Plugin struct {
	File   string
	Config Block
}

// Read merges the files as the agent would.
func Read(source Source) (*Agent, error) {
	a := &Agent{Source: source, Plugins: map[string]Plugin{}, settings: Block{}}
	for _, path := range source.Paths {
		files, err := filesAt(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the Nomad agent's configuration: %w", err)
		}
		a.Files = append(a.Files, files...)
	}
	for _, file := range a.Files {
		settings, err := readFile(file)
		if err != nil {
			return nil, fmt.Errorf("cannot read the Nomad agent's configuration: %w", err)
		}
		// A plugin's config is replaced whole, by a later one that is not empty.
		for name := range settings.Block("plugin") {
			config := settings.Block("plugin").Block(name).Block("config")
			if _, known := a.Plugins[name]; !known || len(config) > 0 {
				a.Plugins[name] = Plugin{file, config}
			}
		}
		delete(settings, "plugin")
		a.settings.merge(settings)
	}

	a.DataDir = a.settings.Text("data_dir")
	a.PluginDir = cmp.Or(source.PluginDir, a.settings.Text("plugin_dir"))
	switch {
	case a.PluginDir == "" && a.DataDir == "":
		return nil, fmt.Errorf("neither plugin_dir nor data_dir is set in %s", strings.Join(source.Paths, ", "))
	case a.PluginDir == "":
		a.PluginDir = filepath.Join(a.DataDir, "plugins")
	}
	if !filepath.IsAbs(a.PluginDir) {
		return nil, fmt.Errorf("the plugin directory %q is not an absolute path, which Nomad requires", a.PluginDir)
	}
	return a, nil
}

func filesAt(path string) ([]string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	var files []string
	for _, entry := range entries {
		name := entry.Name()
		if kind := filepath.Ext(name); !entry.IsDir() && (kind == ".hcl" || kind == ".json") && !strings.HasPrefix(name, ".#") {
			files = append(files, filepath.Join(path, name))
		}
	}
	return files, err
}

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
