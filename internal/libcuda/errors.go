package libcuda

// #include "abi.h"
import "C"

import (
	"errors"
	"fmt"

	"github.com/nomad-cuda/nomad-cuda/internal/cudaerr"
)

var (
	// ErrLibrary means that the driver library is missing, or lacks a symbol.
	ErrLibrary = errors.New("cannot load the CUDA driver")
	// ErrClosed means that a context was used after Close.
	ErrClosed = errors.New("the CUDA context is closed")
)

// Error is a failure reported by the driver. Kernels run asynchronously, so a
// sticky error may come from an earlier launch and not from Call itself.
type Error struct {
	Call string
	Code cudaerr.Code
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: %s (%d): %s", e.Call, e.Code.Name(), int(e.Code), e.Code.Text())
}

// Classify returns the class of the Error in err's chain, or cudaerr.Other if
// there is none.
func Classify(err error) cudaerr.Class {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code.Class()
	}
	return cudaerr.Other
}

func check(call string, result C.CUresult) error {
	if result == C.CUDA_SUCCESS {
		return nil
	}
	return &Error{Call: call, Code: cudaerr.Code(result)}
}
