package fleet

import (
	"fmt"
	"net/http"

	"github.com/hashicorp/consul/api"
)

// NewClientVia is [NewClient] with a transport of the caller's, which takes the
// place of the endpoint's TLS settings.
func NewClientVia(c Config, transport http.RoundTripper) (*Client, error) {
	client, err := NewClient(c)
	if err != nil {
		return nil, err
	}
	if client.api, err = api.NewClient(&api.Config{Address: c.Endpoint.Address, HttpClient: &http.Client{Transport: transport}}); err != nil {
		return nil, fmt.Errorf("consul: %w", err)
	}
	return client, nil
}
