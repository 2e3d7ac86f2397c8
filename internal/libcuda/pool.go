package libcuda

// #include "calls.h"
import "C"

import (
	"errors"

	"github.com/nomad-cuda/nomad-cuda/internal/cudaerr"
)

// ReserveDefaultPool makes the driver take the address range of the device's
// default memory pool, which it does when the pool is first looked up.
func (c *Context) ReserveDefaultPool() error {
	return c.do("cuDeviceGetDefaultMemPool", func() C.CUresult { return C.default_pool(c.calls, c.handle, c.device) })
}

// ReserveGraphPool makes the driver take the address range of the pool that
// graphs allocate from, which it does for the first allocation node. The graph
// never runs, so no device memory is used.
func (s *Stream) ReserveGraphPool() error {
	c := s.context
	return s.capture(func() error {
		var p C.CUdeviceptr
		if err := c.do("cuMemAllocAsync", func() C.CUresult { return C.stream_alloc(c.calls, c.handle, s.handle, &p, 1) }); err != nil {
			return err
		}
		return c.do("cuMemFreeAsync", func() C.CUresult { return C.stream_free(c.calls, c.handle, s.handle, p) })
	}, func(C.CUgraph) error { return nil })
}

// LargestAddressRange returns the most bytes, in whole GiB, that can be reserved
// in one piece. Adding up all the pieces would mean holding them at once, which
// would starve the rest of the process.
func (c *Context) LargestAddressRange() (uint64, error) {
	var largest uint64
	for bit := uint64(1) << 47; bit >= 1<<30; bit /= 2 {
		var p C.CUdeviceptr
		size := C.size_t(largest + bit)
		err := c.do("cuMemAddressReserve", func() C.CUresult { return C.address_reserve(c.calls, c.handle, &p, size) })
		// Drivers may call a size that is past their range invalid.
		if e, ok := errors.AsType[*Error](err); ok && (e.Code.Class() == cudaerr.OutOfMemory || e.Code == C.CUDA_ERROR_INVALID_VALUE) {
			continue
		}
		if err == nil {
			err = c.do("cuMemAddressFree", func() C.CUresult { return C.address_free(c.calls, c.handle, p, size) })
		}
		if err != nil {
			return 0, err
		}
		largest += bit
	}
	return largest, nil
}
