package agentconf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nomad-cuda/nomad-cuda/internal/endpoint"
)

const client = "data_dir = \"/nonexistent\"\nclient { enabled = true }\n"

func read(t *testing.T, files map[string]string) (*Agent, error) {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return Read(Source{Paths: []string{dir}})
}

func TestFilesMergeAsInNomad(t *testing.T) {
	agent, err := read(t, map[string]string{
		"a.hcl":     client + `plugin "p" { config { replaced = true } }`,
		"b.json":    `{"data_dir": "/later", "plugin": {"p": {"config": {"x": {"n": 3, "list": [1, "b"]}, "y": {"on": false}}}}}`,
		"c.hcl":     "data_dir = \"\"\nclient { enabled = false }\nplugin \"p\" {}",
		"d.hcl.bak": "{{{", ".#e.hcl": "{{{",
	})
	if err != nil {
		t.Fatal(err)
	}
	want := Block{"x": map[string]any{"n": "3", "list": []any{"1", "b"}}, "y": map[string]any{"on": "false"}}
	if diff := cmp.Diff(want, agent.Plugins["p"].Config); diff != "" {
		t.Error(diff)
	}
	if agent.PluginDir != "/later/plugins" || filepath.Base(agent.Plugins["p"].File) != "b.json" || len(agent.Obstacles()) > 0 {
		t.Errorf("got %+v, with obstacles %v", agent, agent.Obstacles())
	}
}

func TestEachWayToWriteAFileReadsTheSame(t *testing.T) {
	const other = `{"q": {"config": {"on": false}}}`
	for name, text := range map[string]string{
		"crlf.hcl":     "/* a */\r\nplugin \"p\" {\r\n  config = { x = [1,] } // b\r\n}\r\nmeta {\r\n  m = <<EOT\r\n}\r\nEOT\r\n}\r\n",
		"twice.hcl":    `plugin "p" { config { y = 1 } } plugin "p" { config { x = [1] } }`,
		"objects.json": `{"plugin": [{"p": {"config": {"x": [1]}}}, ` + other + `], "name": null}`,
		"mixed.json":   `{"plugin": [{"p": [{"config": [{"x": [1]}]}]}, ` + other + `]}`,
	} {
		agent, err := read(t, map[string]string{"a.hcl": client, name: text})
		if err != nil {
			t.Error(err)
		} else if diff := cmp.Diff(Block{"x": []any{"1"}}, agent.Plugins["p"].Config); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestABadConfigurationIsNamed(t *testing.T) {
	for want, text := range map[string]string{
		"a.hcl: At 1:":            "client { = }",
		"neither plugin_dir nor":  `region = "x"`,
		"is not an absolute path": `data_dir = "data"`,
		"a.hcl is larger than":    strings.Repeat(" ", maxFileBytes+1),
	} {
		if _, err := read(t, map[string]string{"a.hcl": text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestObstacles(t *testing.T) {
	for text, want := range map[string]string{
		`data_dir = "/nonexistent"`: "do not enable the agent's client",
		client + `client { options { "driver.allowlist" = "docker, exec" } }`:  "driver.allowlist keeps the cuda driver out",
		client + `client { options = { "driver.denylist" = "java,cuda" } }`:    "driver.denylist keeps the cuda driver out",
		client + `client { options { "driver.allowlist" = "docker, cuda" } }`:  "",
		client + `plugin "nomad-device-nvidia" {}`:                             "configures nomad-device-nvidia",
		client + `plugin "nomad-device-nvidia" { config { enabled = false } }`: "",
	} {
		agent, err := read(t, map[string]string{"a.hcl": text})
		if err != nil {
			t.Fatal(err)
		}
		if got := agent.Obstacles(); want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0].Problem, want)) {
			t.Errorf("%s\ngave %v, want %q", text, got, want)
		}
	}
}

func TestEndpoints(t *testing.T) {
	for text, want := range map[string][2]endpoint.Config{
		"": {{Address: "http://127.0.0.1:4646"}},
		"bind_addr = \"{{ GetPrivateIP }}\"\nconsul { address = \"{{ GetPrivateIP }}:8500\" }": {},
		"server { enabled = 1 }\ntls { http = true }":                                          {{Address: "https://127.0.0.1:4646", ServerName: "server.global.nomad"}},
		`region = "eu"
		addresses { http = "::1 192.0.2.1" }
		ports { http = 5000 }
		tls { http = true, ca_file = "/ca", cert_file = "/cert", key_file = "/key", verify_https_client = true }
		consul { address = "127.0.0.1:8501", ssl = true, ca_file = "/consul-ca" }
		consul { name = "second", address = "192.0.2.2:8500" }`: {
			{Address: "https://[::1]:5000", CAFile: "/ca", CertFile: "/cert", KeyFile: "/key", ServerName: "client.eu.nomad"},
			{Address: "https://127.0.0.1:8501", CAFile: "/consul-ca"},
		},
	} {
		agent, err := read(t, map[string]string{"a.hcl": client + text})
		if err != nil {
			t.Fatal(err)
		}
		nomad, nomadKnown := agent.Nomad()
		consul, consulKnown := agent.Consul()
		known := !strings.Contains(text, "{{")
		if diff := cmp.Diff(want, [2]endpoint.Config{nomad, consul}); diff != "" || nomadKnown != known || consulKnown != known {
			t.Errorf("%s\nknown: %t, %t\n%s", text, nomadKnown, consulKnown, diff)
		}
	}
}

func TestAPluginsMistakesAreKeptForItsSchemaToFind(t *testing.T) {
	agent, err := read(t, map[string]string{"a.hcl": client + `plugin "p" { config {
		name = "x"
		nomad { a = "1" }
		nomad { b = "2" }
	} }`})
	if err != nil {
		t.Fatal(err)
	}
	config := agent.Plugins["p"].Config
	if config.Text("name") != "x" || len(config.List("nomad")) != 2 {
		t.Errorf("got %v", config)
	}
}
