//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"sync"
	"testing"

	"github.com/nomad-cuda/nomad-cuda/e2e/lab"
)

// moveStep is one of the driver's calls to Nomad in a move.
type moveStep string

const (
	raiseFence  moveStep = "raise the fence"
	lookUpJob   moveStep = "look up the job"
	restartTask moveStep = "restart"
	reschedule  moveStep = "reschedule"
	liftFence   moveStep = "lift the fence"
)

// moveSteps tells them apart by their request and body.
var moveSteps = map[moveStep]*regexp.Regexp{
	raiseFence:  regexp.MustCompile(`/eligibility .*"ineligible"`),
	lookUpJob:   regexp.MustCompile(`^GET /v1/allocation/`),
	restartTask: regexp.MustCompile(`/restart `),
	reschedule:  regexp.MustCompile(`/evaluate `),
	liftFence:   regexp.MustCompile(`/eligibility .*"eligible"`),
}

// gate stands between a node's driver and its agent's API. It holds the first
// call of each step that it is armed for, until the test has acted.
type gate struct {
	address string
	held    chan heldCall
	done    <-chan struct{}

	mu     sync.Mutex
	target *url.URL
	armed  map[moveStep]bool
}

type heldCall struct {
	step moveStep
	// The test closes release. The gate closes answered once Nomad has done so.
	release, answered chan struct{}
}

func newGate(t *testing.T) *gate {
	g := &gate{held: make(chan heldCall, len(moveSteps)), done: t.Context().Done(), armed: map[moveStep]bool{}}
	server := httptest.NewServer(g)
	t.Cleanup(server.Close)
	g.address = server.URL
	return g
}

// standBefore is for [lab.Config.Node].
func (g *gate) standBefore(n *lab.NodeConfig) {
	agent := n.NomadAddress
	n.NomadAddress = g.address
	n.Prepare = func(*lab.Node) (err error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.target, err = url.Parse(agent)
		return err
	}
}

func (g *gate) arm(steps ...moveStep) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, step := range steps {
		g.armed[step] = true
	}
}

// open lets every call through, those that it holds included.
func (g *gate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.armed)
	for len(g.held) > 0 {
		close((<-g.held).release)
	}
}

func (g *gate) hasSeen(step moveStep) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return !g.armed[step]
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	call := heldCall{release: make(chan struct{}), answered: make(chan struct{})}
	defer close(call.answered)

	g.mu.Lock()
	proxy := httputil.NewSingleHostReverseProxy(g.target)
	for step := range g.armed {
		if moveSteps[step].MatchString(fmt.Sprintf("%s %s %s", r.Method, r.URL.Path, body)) {
			call.step = step
			delete(g.armed, step)
			g.held <- call
		}
	}
	g.mu.Unlock()
	if call.step != "" {
		select {
		case <-call.release:
		case <-g.done:
		}
		// The call arrives even if its caller is dead.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), patience)
		defer cancel()
		r = r.WithContext(ctx)
	}
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	proxy.ServeHTTP(w, r)
}
