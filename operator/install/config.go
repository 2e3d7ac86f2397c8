package install

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/hcl/printer"

	"github.com/nomad-cuda/nomad-cuda/internal/endpoint"
	"github.com/nomad-cuda/nomad-cuda/operator/agentconf"
	"github.com/nomad-cuda/nomad-cuda/plugin"
)

const (
	configFile = "nomad-cuda.hcl"
	preamble   = "# Written by nomad-cuda install, which never changes it again.\n# The manual's page on configuration lists every option.\n"
)

// configStep writes only the blocks that the agent lacks, since a second block
// for a plugin would take the place of the operator's.
func (p *Plan) configStep(agent *agentconf.Agent) (Step, error) {
	dir, read := configDir(agent)
	step := Step{Action: Create, Path: filepath.Join(dir, configFile), What: "the configuration"}
	driver, hasDriver := agent.Plugins[plugin.DriverFile]
	_, hasDevice := agent.Plugins[plugin.DeviceFile]
	if hasDriver && hasDevice {
		step.Action, step.Path = Keep, driver.File
		return step, nil
	}

	common := option("state_dir", p.StateDir)
	if _, nvidia := agent.Nvidia(); len(nvidia.Config.List("ignored_gpu_ids")) > 0 {
		var ids []string
		for _, id := range nvidia.Config.List("ignored_gpu_ids") {
			ids = append(ids, strconv.Quote(id))
		}
		common += "ignored_gpu_ids = [" + strings.Join(ids, ", ") + "]\n"
	}
	text, lacking := preamble, plugin.DeviceFile
	if !hasDriver {
		lacking = plugin.DriverFile
		text += pluginBlock(plugin.DriverFile, common+"\nself_check {\nscratch_paths = [\"/tmp\", \"/dev/shm\"]\n}\n"+
			p.endpointBlock("nomad", agent.Nomad, dir)+p.endpointBlock("consul", agent.Consul, dir))
	}
	if !hasDevice {
		text += pluginBlock(plugin.DeviceFile, common)
	}
	if err := checkConfig(text); err != nil {
		return step, fmt.Errorf("the agent would not start with a new %s: %w", configFile, err)
	}
	content, err := printer.Format([]byte(text))
	if err != nil {
		return step, err
	}
	step.do = func() error { return createFile(step.Path, content) }

	if !read {
		p.Advice = append(p.Advice, "Add -config="+step.Path+" to the agent's command line.")
	}
	if _, err := os.Lstat(step.Path); err == nil {
		step.Action = Keep
		if present, _ := os.ReadFile(step.Path); read || !bytes.Equal(present, content) {
			return step, fmt.Errorf("%s exists, and the agent has no block plugin %q; add that, or move the file away for a new one", step.Path, lacking)
		}
	}
	return step, nil
}

// checkConfig is for the values that come from the operator's flags and files.
func checkConfig(text string) error {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, "#") && (strings.Contains(line, "${") || strings.Contains(line, "%{")) {
			return fmt.Errorf("%s has ${ or %%{, which Nomad takes for a template", strings.TrimSpace(line))
		}
	}
	file, err := agentconf.Parse([]byte(text))
	if err != nil {
		return err
	}
	if _, err := plugin.ReadDriverBlock(file.Block("plugin").Block(plugin.DriverFile).Block("config")); err != nil {
		return err
	}
	_, err = plugin.ReadDeviceBlock(file.Block("plugin").Block(plugin.DeviceFile).Block("config"))
	return err
}

// configDir returns the directory for a new file, and whether the agent reads all
// the files there.
func configDir(agent *agentconf.Agent) (dir string, read bool) {
	for _, path := range slices.Backward(agent.Source.Paths) {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			if dir, err := filepath.Abs(path); err == nil {
				return dir, true
			}
		}
	}
	dir = filepath.Dir(agent.Files[0])
	return dir, slices.Contains(agent.Files, filepath.Join(dir, configFile))
}

func pluginBlock(name, body string) string {
	return fmt.Sprintf("\nplugin %q {\nconfig {\n%s}\n}\n", name, body)
}

// endpointBlock names a token file if one lies ready in dir.
func (p *Plan) endpointBlock(product string, find func() (endpoint.Config, bool), dir string) string {
	e, known := find()
	body := option("address", e.Address) + option("ca_file", e.CAFile) + option("cert_file", e.CertFile) +
		option("key_file", e.KeyFile) + option("tls_server_name", e.ServerName)
	if !known {
		p.Advice = append(p.Advice, "Set "+product+".address in "+configFile+", since the agent's files do not write that address out.")
	}
	token := filepath.Join(dir, "nomad-cuda."+product+"-token")
	if _, err := os.Stat(token); err != nil {
		body += "\n# With ACLs on:\n# "
	}
	return "\n" + product + " {\n" + body + option("token_file", token) + "}\n"
}

func option(name, value string) string {
	if value == "" {
		return ""
	}
	return fmt.Sprintf("%s = %q\n", name, value)
}
