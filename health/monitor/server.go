package monitor

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/text"
	"github.com/nomad-cuda/nomad-cuda/internal/unixsock"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
)

const (
	// mirrorQuery tells the device plugin's request for views from a command's.
	mirrorQuery   = "mirror"
	maxOrderBytes = 1 << 16
	// MaxReason is the most characters in an operator's reason.
	MaxReason = 200
)

// serve answers on the state directory's socket until ctx ends.
func (m *Monitor) serve(ctx context.Context) {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /v1/views", m.streamViews)
	routes.HandleFunc("POST /v1/drain", order(m, func(o health.Drain) health.Event {
		return health.Drain{GPU: o.GPU, Reason: text.OneLine(o.Reason, MaxReason)}
	}))
	routes.HandleFunc("POST /v1/resume", order(m, func(o health.Resume) health.Event { return o }))
	routes.HandleFunc("POST /v1/order", order(m, func(o health.Order) health.Event { return printable(o) }))
	server := &http.Server{
		Handler:           routes,
		ReadHeaderTimeout: time.Second,
		BaseContext:       func(net.Listener) context.Context { return ctx },
	}
	defer context.AfterFunc(ctx, func() { server.Close() })()

	for {
		listener, err := unixsock.Listen(filepath.Join(m.config.StateDir, socketFile))
		if !m.trouble.note("listening for the device plugin", err) {
			err = server.Serve(listener)
		}
		if errors.Is(err, http.ErrServerClosed) || !wait.For(ctx, saveRetry) {
			return
		}
	}
}

// streamViews sends a line for the current view, and for each later one.
func (m *Monitor) streamViews(w http.ResponseWriter, r *http.Request) {
	if r.URL.Query().Has(mirrorQuery) {
		m.Tell(health.DevicePluginJoined{})
	}
	_, _ = m.Until(r.Context(), func(view View) (gone bool) {
		line, err := viewFormat.Encode(view)
		if err == nil {
			_, err = w.Write(line)
		}
		return err != nil || http.NewResponseController(w).Flush() != nil
	})
}

func order[T any](m *Monitor, event func(T) health.Event) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var order T
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxOrderBytes)).Decode(&order); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		m.Tell(event(order))
	}
}
