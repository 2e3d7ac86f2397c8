package agentconf

import (
	"cmp"
	"net"
	"net/netip"
	"strings"

	"github.com/nomad-cuda/nomad-cuda/internal/endpoint"
)

// Nomad says how a plugin reaches this agent. The address is empty if the agent
// works it out from a template when it starts.
func (a *Agent) Nomad() endpoint.Config {
	var e endpoint.Config
	scheme := "http://"
	if tls := a.settings.Block("tls"); tls.Flag("http") {
		scheme = "https://"
		e.CAFile, e.ServerName = tls.Text("ca_file"), "client."+cmp.Or(a.settings.Text("region"), "global")+".nomad"
		if tls.Flag("verify_https_client") {
			e.CertFile, e.KeyFile = tls.Text("cert_file"), tls.Text("key_file")
		}
	}
	bound := cmp.Or(a.settings.Block("addresses").Text("http"), a.settings.Text("bind_addr"), "0.0.0.0")
	for host := range strings.FieldsSeq(bound) {
		if ip, err := netip.ParseAddr(host); err == nil {
			if ip.IsUnspecified() {
				host = "127.0.0.1"
			}
			e.Address = scheme + net.JoinHostPort(host, cmp.Or(a.settings.Block("ports").Text("http"), "4646"))
			break
		}
	}
	return e
}

// Consul says how this agent reaches Consul, less its token, which allows more
// than the driver needs. What the agent leaves to its defaults is empty.
func (a *Agent) Consul() endpoint.Config {
	consul := a.settings.Block("consul")
	e := endpoint.Config{Address: consul.Text("address"), CAFile: consul.Text("ca_file"), CertFile: consul.Text("cert_file"), KeyFile: consul.Text("key_file")}
	switch {
	case strings.Contains(e.Address, "{{"):
		e.Address = ""
	case consul.Flag("ssl") && !strings.Contains(e.Address, "://"):
		e.Address = "https://" + cmp.Or(e.Address, "127.0.0.1:8500")
	}
	return e
}
