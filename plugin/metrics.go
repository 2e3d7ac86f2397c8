package plugin

import (
	"context"

	"github.com/hashicorp/go-hclog"

	"github.com/nomad-cuda/nomad-cuda/driver"
	"github.com/nomad-cuda/nomad-cuda/health/metrics"
)

// serveMetrics serves them, if it is asked to, for as long as the plugin runs.
func serveMetrics(ctx context.Context, d *driver.Driver, config driver.Config, log hclog.Logger) {
	if config.MetricsAddress != "" {
		go metrics.Serve(context.WithoutCancel(ctx), config.MetricsAddress, d.Monitor(), log)
	}
}
