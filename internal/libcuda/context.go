package libcuda

// #include "calls.h"
import "C"

import "sync"

// Context owns memory, modules and streams on one device. Close releases them all.
type Context struct {
	calls  *C.driver
	device C.CUdevice

	mu     sync.RWMutex // held for reading during each call
	handle C.CUcontext  // nil once closed
}

// NewContext creates a context on the device.
//
//nolint:gocritic // dupSubExpr misreads the pointer check that cgo generates
func (d Device) NewContext() (*Context, error) {
	var handle C.CUcontext
	if err := check("cuCtxCreate", C.context_create(d.calls, d.handle, &handle)); err != nil {
		return nil, err
	}
	return &Context{calls: d.calls, device: d.handle, handle: handle}, nil
}

// Synchronize waits for all of the context's work, and reports its errors.
func (c *Context) Synchronize() error {
	return c.do("cuCtxSynchronize", func() C.CUresult { return C.context_synchronize(c.calls, c.handle) })
}

// Close waits for calls in progress and destroys the context. Closing it again
// does nothing.
func (c *Context) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.handle == nil {
		return nil
	}
	handle := c.handle
	c.handle = nil
	return check("cuCtxDestroy", C.context_destroy(c.calls, handle))
}

// do keeps a destroyed context's handles away from the driver, which would
// follow them into freed memory.
func (c *Context) do(name string, call func() C.CUresult) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.handle == nil {
		return ErrClosed
	}
	return check(name, call())
}
