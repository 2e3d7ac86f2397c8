package libcuda

// #include "calls.h"
import "C"

import (
	"fmt"
	"math"
	"unsafe"
)

// Module is PTX that the driver has compiled for a context's device.
type Module struct {
	context *Context
	handle  C.CUmodule
	ptx     string
}

// LoadModule compiles and loads PTX.
//
//nolint:gocritic // dupSubExpr misreads the pointer check that cgo generates
func (c *Context) LoadModule(ptx string) (*Module, error) {
	text := C.CString(ptx)
	defer C.free(unsafe.Pointer(text))
	var handle C.CUmodule
	err := c.do("cuModuleLoadData", func() C.CUresult { return C.module_load(c.calls, c.handle, &handle, text) })
	if err != nil {
		return nil, err
	}
	return &Module{context: c, handle: handle, ptx: ptx}, nil
}

// Kernel is an entry point of a module.
type Kernel struct {
	name      string
	context   *Context
	handle    C.CUfunction
	signature signature
}

// Kernel finds an entry point by name.
//
//nolint:gocritic // dupSubExpr misreads the pointer check that cgo generates
func (m *Module) Kernel(name string) (*Kernel, error) {
	cName := C.CString(name)
	defer C.free(unsafe.Pointer(cName))
	c := m.context
	var handle C.CUfunction
	err := c.do("cuModuleGetFunction", func() C.CUresult {
		return C.module_function(c.calls, c.handle, &handle, m.handle, cName)
	})
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", name, err)
	}
	signature, err := parseSignature(m.ptx, name)
	if err != nil {
		return nil, fmt.Errorf("kernel %s: %w", name, err)
	}
	return &Kernel{name: name, context: c, handle: handle, signature: signature}, nil
}

// Stream is a queue of kernels that run in order. The context's copies and
// memsets keep their place in that order.
type Stream struct {
	context *Context
	handle  C.CUstream
}

// NewStream creates a stream.
//
//nolint:gocritic // dupSubExpr misreads the pointer check that cgo generates
func (c *Context) NewStream() (*Stream, error) {
	var handle C.CUstream
	if err := c.do("cuStreamCreate", func() C.CUresult { return C.stream_create(c.calls, c.handle, &handle) }); err != nil {
		return nil, err
	}
	return &Stream{context: c, handle: handle}, nil
}

// Launch queues a kernel on a one-dimensional grid of blocks, of threads each.
// An argument is a Ptr, a number of the parameter's own size and kind (int32
// for int, float64 for double), or a struct of those; Launch checks them
// against the PTX. The kernel's own failure is reported by a later call.
func (s *Stream) Launch(k *Kernel, blocks, threads int, args ...any) error {
	c := s.context
	if k.context != c {
		return fmt.Errorf("kernel %s belongs to another context", k.name)
	}
	if min(blocks, threads) < 1 || max(blocks, threads) > math.MaxInt32 {
		return fmt.Errorf("kernel %s: cannot run %d blocks of %d threads", k.name, blocks, threads)
	}
	buffer, err := k.signature.pack(args)
	if err != nil {
		return fmt.Errorf("kernel %s: %w", k.name, err)
	}
	offsets := k.signature.offsets
	return c.do("cuLaunchKernel", func() C.CUresult {
		return C.stream_launch(c.calls, c.handle, s.handle, k.handle, C.uint(blocks), C.uint(threads),
			(*C.char)(unsafe.Pointer(unsafe.SliceData(buffer))),
			(*C.size_t)(unsafe.Pointer(unsafe.SliceData(offsets))), C.size_t(len(offsets)))
	})
}

// Synchronize waits for the stream's kernels, and reports their errors.
func (s *Stream) Synchronize() error {
	c := s.context
	return c.do("cuStreamSynchronize", func() C.CUresult { return C.stream_synchronize(c.calls, c.handle, s.handle) })
}
