// Package endpoint says how to reach a Nomad or Consul agent.
package endpoint

import (
	"fmt"
	"os"
	"strings"
)

// Config overrides, field by field, what the agent's usual variables say.
type Config struct {
	Address string
	// TokenFile is read for each request, so that the token can be rotated.
	TokenFile  string
	CAFile     string
	CertFile   string
	KeyFile    string
	ServerName string
}

// Token returns the ACL token, or "" if no file is set.
func (c Config) Token() (string, error) {
	if c.TokenFile == "" {
		return "", nil
	}
	token, err := os.ReadFile(c.TokenFile)
	if err != nil {
		return "", fmt.Errorf("token_file: %w", err)
	}
	return strings.TrimSpace(string(token)), nil
}
