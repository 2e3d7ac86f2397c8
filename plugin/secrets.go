package plugin

import "os"

// agentSecrets are the variables in which the driver may be given credentials.
var agentSecrets = []string{"NOMAD_TOKEN", "NOMAD_HTTP_AUTH", "CONSUL_HTTP_TOKEN", "CONSUL_HTTP_AUTH"}

// dropAgentSecrets removes them from a task's environment, into which Nomad
// copies the agent's unless its env.denylist says otherwise. A value that the job
// set itself stays.
func dropAgentSecrets(env map[string]string) {
	for _, name := range agentSecrets {
		if env[name] == os.Getenv(name) {
			delete(env, name)
		}
	}
}
