package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"
)

// ServiceName is what each node registers with its Consul agent.
const ServiceName = "nomad-cuda"

const (
	// checkTTL is how soon a dead plugin's checks turn critical.
	checkTTL = 30 * time.Second
	// Heartbeat is how often [Service.Update] must be called.
	Heartbeat = checkTTL / 3

	nodeCheck    = "node"
	agentCheck   = "serfHealth"
	metaNodeID   = "nomad_node_id"
	metaPrefix   = "consul_prefix"
	expiredCheck = "TTL expired"
)

// Level is a check's status.
type Level string

// The levels, as Consul has them.
const (
	Passing  Level = api.HealthPassing
	Warning  Level = api.HealthWarning
	Critical Level = api.HealthCritical
)

// Check is the health of a GPU, or with GPU empty of the node's limit.
type Check struct {
	GPU    string
	Level  Level
	Output string
}

func (c Check) id() string {
	if c.GPU == "" {
		return ServiceName + ":" + nodeCheck
	}
	return ServiceName + ":" + c.GPU
}

func (c Check) name() string {
	if c.GPU == "" {
		return "Node failure limit"
	}
	return c.GPU
}

// Service is a node's registration. It is for one goroutine.
type Service struct {
	client *Client
	// nodeID and checks are what the agent was last told.
	nodeID string
	checks []Check
}

// NewService registers nothing yet.
func (c *Client) NewService() *Service { return &Service{client: c} }

// Update reports the checks, first registering them if the agent lacks them, as
// after a restart without its data.
func (s *Service) Update(ctx context.Context, nodeID string, checks []Check) error {
	if nodeID == s.nodeID && slices.Equal(checks, s.checks) && s.report(ctx, checks) == nil {
		return nil
	}
	s.checks = nil
	if s.report(ctx, checks) != nil {
		if err := errors.Join(s.register(ctx, nodeID, checks), s.report(ctx, checks)); err != nil {
			return err
		}
	}
	// An agent keeps a new output from the catalog for minutes, unless the status
	// changed with it. Registering again keeps the output and sends it now.
	if err := s.register(ctx, nodeID, checks); err != nil {
		return err
	}
	s.nodeID, s.checks = nodeID, checks
	return nil
}

func (s *Service) register(ctx context.Context, nodeID string, checks []Check) error {
	service := &api.AgentServiceRegistration{
		Name: ServiceName,
		Meta: map[string]string{metaNodeID: nodeID, metaPrefix: s.client.config.Prefix},
	}
	for _, check := range checks {
		service.Checks = append(service.Checks, &api.AgentServiceCheck{
			CheckID: check.id(), Name: check.name(), TTL: checkTTL.String(), Status: string(check.Level),
		})
	}
	return s.client.do(ctx, func(q *api.QueryOptions, _ *api.WriteOptions) error {
		options := api.ServiceRegisterOpts{ReplaceExistingChecks: true, Token: q.Token}
		return s.client.api.Agent().ServiceRegisterOpts(service, options.WithContext(q.Context()))
	})
}

func (s *Service) report(ctx context.Context, checks []Check) error {
	return s.client.do(ctx, func(q *api.QueryOptions, _ *api.WriteOptions) error {
		for _, check := range checks {
			if err := s.client.api.Agent().UpdateTTLOpts(check.id(), check.Output, string(check.Level), q); err != nil {
				return err
			}
		}
		return nil
	})
}

// members returns the ids of the fleet's live nodes, and counts those that do not
// know their id yet. A node has left if its Consul agent or its plugin has.
func (c *Client) members(ctx context.Context) (ids map[string]bool, unnamed int, err error) {
	// The service's health would say the same, at the price of every GPU's check.
	var services []*api.CatalogService
	var failing api.HealthChecks
	err = c.do(ctx, func(q *api.QueryOptions, _ *api.WriteOptions) error {
		if services, _, err = c.api.Catalog().Service(ServiceName, "", q); err != nil {
			return err
		}
		q.Filter = fmt.Sprintf("CheckID == %q or CheckID == %q", agentCheck, Check{}.id())
		failing, _, err = c.api.Health().State(api.HealthCritical, q)
		return err
	})
	left := map[string]bool{}
	for _, check := range failing {
		if check.CheckID == agentCheck || strings.HasPrefix(check.Output, expiredCheck) {
			left[check.Node] = true
		}
	}
	ids = map[string]bool{}
	for _, service := range services {
		switch id := service.ServiceMeta[metaNodeID]; {
		case left[service.Node] || service.ServiceMeta[metaPrefix] != c.config.Prefix:
		case id == "":
			unnamed++
		default:
			ids[id] = true
		}
	}
	return ids, unnamed, err
}
