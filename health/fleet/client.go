// Package fleet keeps in Consul what nodes need to know of each other.
//
// It uses only calls that Consul has offered since 1.7.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/nomad-cuda/nomad-cuda/internal/endpoint"
)

// DefaultPrefix is the KV folder that holds everything.
const DefaultPrefix = "nomad-cuda"

// ErrForbidden is a request that asking again does not cure.
var ErrForbidden = errors.New("not permitted by Consul's ACLs")

const requestTimeout = 10 * time.Second

// Config says which Consul to use, and where in it.
type Config struct {
	Endpoint endpoint.Config
	Prefix   string
}

// Client talks to one Consul agent.
type Client struct {
	api    *api.Client
	config Config
}

// NewClient makes no request.
func NewClient(c Config) (*Client, error) {
	config, e := api.DefaultConfig(), c.Endpoint
	config.Address = cmp.Or(e.Address, config.Address)
	tls := &config.TLSConfig
	tls.CAFile = cmp.Or(e.CAFile, tls.CAFile)
	tls.CertFile = cmp.Or(e.CertFile, tls.CertFile)
	tls.KeyFile = cmp.Or(e.KeyFile, tls.KeyFile)
	tls.Address = cmp.Or(e.ServerName, tls.Address)
	client, err := api.NewClient(config)
	if err != nil {
		return nil, fmt.Errorf("consul: %w", err)
	}
	return &Client{client, c}, nil
}

// key joins segments under the prefix. Escaping keeps a name such as a/../b
// one segment, and leaves a host's name as it is.
func (c *Client) key(segments ...string) string {
	key := []string{c.config.Prefix}
	for _, segment := range segments {
		if segment = url.QueryEscape(segment); strings.Trim(segment, ".") == "" {
			segment = "%" + segment
		}
		key = append(key, segment)
	}
	return strings.Join(key, "/")
}

func (c *Client) do(ctx context.Context, call func(*api.QueryOptions, *api.WriteOptions) error) error {
	return c.doWithin(ctx, requestTimeout, call)
}

func (c *Client) doWithin(ctx context.Context, timeout time.Duration, call func(*api.QueryOptions, *api.WriteOptions) error) error {
	token, err := c.config.Endpoint.Token()
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		err = call((&api.QueryOptions{Token: token}).WithContext(ctx), (&api.WriteOptions{Token: token}).WithContext(ctx))
	}
	return classify(err)
}

func classify(err error) error {
	response, answered := errors.AsType[api.StatusError](err)
	switch err := endpoint.Explain("Consul", err); {
	case err == nil, errors.Is(err, endpoint.ErrUnreachable):
		return err
	// A refusal that crossed from a server to the agent can arrive as a 500.
	case answered && (response.Code == http.StatusForbidden || strings.Contains(response.Body, "Permission denied")):
		return fmt.Errorf("%w: %s", ErrForbidden, response.Body)
	default:
		return fmt.Errorf("consul: %w", err)
	}
}

func (c *Client) list(ctx context.Context, folder string) (pairs api.KVPairs, err error) {
	err = c.do(ctx, func(q *api.QueryOptions, _ *api.WriteOptions) error {
		pairs, _, err = c.api.KV().List(folder+"/", q)
		return err
	})
	return pairs, err
}

// listForOperator tells a folder that is empty from one that the token may not
// read, which Consul lists as empty.
func (c *Client) listForOperator(ctx context.Context, folder string) (api.KVPairs, error) {
	pairs, err := c.list(ctx, folder)
	if err == nil && len(pairs) == 0 {
		_, err = c.get(ctx, folder+"/")
	}
	return pairs, needs("read", folder+"/", err)
}

// needs adds to a refusal the rule that would have allowed the request.
func needs(policy, prefix string, err error) error {
	if errors.Is(err, ErrForbidden) {
		return fmt.Errorf("%w; the token needs key_prefix %q { policy = %q }", err, prefix, policy)
	}
	return err
}

func (c *Client) put(ctx context.Context, key string, value []byte) error {
	return c.do(ctx, func(_ *api.QueryOptions, w *api.WriteOptions) error {
		_, err := c.api.KV().Put(&api.KVPair{Key: key, Value: value}, w)
		return err
	})
}

// get returns a pair without a value if the key is absent. That is ready for swap.
func (c *Client) get(ctx context.Context, key string) (pair *api.KVPair, err error) {
	err = c.do(ctx, func(q *api.QueryOptions, _ *api.WriteOptions) error {
		pair, _, err = c.api.KV().Get(key, q)
		return err
	})
	return cmp.Or(pair, &api.KVPair{Key: key}), err
}

// swap writes a pair, unless its key has changed since it was read.
func (c *Client) swap(ctx context.Context, pair *api.KVPair) (swapped bool, err error) {
	err = c.do(ctx, func(_ *api.QueryOptions, w *api.WriteOptions) error {
		swapped, _, err = c.api.KV().CAS(pair, w)
		return err
	})
	return swapped, err
}

func (c *Client) deleteUnchanged(ctx context.Context, pair *api.KVPair) error {
	return c.do(ctx, func(_ *api.QueryOptions, w *api.WriteOptions) error {
		_, _, err := c.api.KV().DeleteCAS(pair, w)
		return err
	})
}
