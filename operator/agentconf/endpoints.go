package agentconf

import (
	"cmp"
	"net"
	"net/netip"
	"strings"

	"github.com/nomad-cuda/nomad-cuda/internal/endpoint"
)

// Nomad says how a plugin reaches this agent. The address is not known, and empty,
// if the agent works it out when it starts.
func (a *Agent) Nomad() (e endpoint.Config, known bool) {
	scheme := "http://"
	if tls := a.settings.Block("tls"); tls.Flag("http") {
		scheme = "https://"
		// An agent that is both has a server's certificate.
		role := "client."
		if a.settings.Block("server").Flag("enabled") {
			role = "server."
		}
		e.CAFile, e.ServerName = tls.Text("ca_file"), role+cmp.Or(a.settings.Text("region"), "global")+".nomad"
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
			return e, true
		}
	}
	return e, false
}

// Consul says how this agent reaches Consul, less its token, which allows more
// than the driver needs. What the agent leaves to its defaults is empty.
func (a *Agent) Consul() (e endpoint.Config, known bool) {
	consul := a.settings.Block("consul")
	e = endpoint.Config{Address: consul.Text("address"), CAFile: consul.Text("ca_file"), CertFile: consul.Text("cert_file"), KeyFile: consul.Text("key_file")}
	switch {
	case strings.Contains(e.Address, "{{"):
		e.Address = ""
		return e, false
	case consul.Flag("ssl") && !strings.Contains(e.Address, "://"):
		e.Address = "https://" + cmp.Or(e.Address, "127.0.0.1:8500")
	}
	return e, true
}
