package cuda

import (
	"errors"
	"testing"

	"github.com/nomad-cuda/nomad-cuda/health/scan"
	"github.com/nomad-cuda/nomad-cuda/internal/cudaerr"
	"github.com/nomad-cuda/nomad-cuda/internal/libcuda"
)

func TestADriverThatCannotStartIsNoFullGPU(t *testing.T) {
	err := explainInit(&libcuda.Error{Call: "cuInit", Code: 2})
	if !errors.Is(err, ErrAddressSpace) || libcuda.Classify(err) != cudaerr.Other || scan.Output([]byte(err.Error())).Class != scan.Benign {
		t.Errorf("got %v", err)
	}
}
