package libcuda

// #include "calls.h"
import "C"

import "cmp"

// Graph is a recorded run of launches, which one call replays.
type Graph struct {
	stream *Stream
	handle C.CUgraphExec
}

// Capture records the launches that record makes on the stream, without running
// them. Meanwhile, nothing else may be done in the stream's context.
//
//nolint:gocritic // dupSubExpr misreads the pointer check that cgo generates
func (s *Stream) Capture(record func() error) (*Graph, error) {
	c := s.context
	var handle C.CUgraphExec
	err := s.capture(record, func(captured C.CUgraph) error {
		return c.do("cuGraphInstantiate", func() C.CUresult { return C.graph_instantiate(c.calls, c.handle, &handle, captured) })
	})
	if err != nil {
		return nil, err
	}
	return &Graph{stream: s, handle: handle}, nil
}

// capture lends what record queued to use, and always ends the capture.
//
//nolint:gocritic // dupSubExpr misreads the pointer check that cgo generates
func (s *Stream) capture(record func() error, use func(C.CUgraph) error) error {
	c := s.context
	if err := c.do("cuStreamBeginCapture", func() C.CUresult { return C.capture_begin(c.calls, c.handle, s.handle) }); err != nil {
		return err
	}
	err := record()
	var captured C.CUgraph
	if endErr := c.do("cuStreamEndCapture", func() C.CUresult { return C.capture_end(c.calls, c.handle, s.handle, &captured) }); endErr != nil {
		return cmp.Or(err, endErr)
	}
	if err == nil {
		err = use(captured)
	}
	return cmp.Or(err, c.do("cuGraphDestroy", func() C.CUresult { return C.capture_destroy(c.calls, c.handle, captured) }))
}

// Launch queues the graph's kernels on the stream that captured them.
func (g *Graph) Launch() error {
	c := g.stream.context
	return c.do("cuGraphLaunch", func() C.CUresult { return C.graph_launch(c.calls, c.handle, g.handle, g.stream.handle) })
}

// Close releases the graph, which must not be used again.
func (g *Graph) Close() error {
	c, handle := g.stream.context, g.handle
	g.handle = nil
	return c.do("cuGraphExecDestroy", func() C.CUresult { return C.graph_destroy(c.calls, c.handle, handle) })
}
