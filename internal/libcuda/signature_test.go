package libcuda

import (
	"math"
	"slices"
	"testing"
)

const samplePTX = `
.visible .entry scale_all(
	.param .u64 scale_all_param_0
)
.visible .entry scale(
	.param .u32 scale_param_0,
	.param .f64 scale_param_1,
	.param .u64 .ptr .global .align 8 scale_param_2,
	.param .align 8 .b8 scale_param_3[16]
)
{
	ld.param.u32 	%r1, [scale_param_0];
}`

type vector struct {
	data Ptr
	size int64
}

func TestPack(t *testing.T) {
	s, err := parseSignature(samplePTX, "scale")
	if err != nil {
		t.Fatal(err)
	}
	got, err := s.pack([]any{int32(3), 0.5, Ptr(0x1000), vector{0x2000, 9}})
	if want := []uint64{3, math.Float64bits(0.5), 0x1000, 0x2000, 9}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %x, %v; want %x", got, err, want)
	}

	for want, args := range map[string][]any{
		"got 1 arguments, want 4":                                     {int32(3)},
		"argument 1 is int, want an integer or Ptr (4 bytes)":         {3, 0.5, Ptr(0), vector{}},
		"argument 2 is int, want a float (8 bytes)":                   {int32(3), 1, Ptr(0), vector{}},
		"argument 3 is <nil>, want an integer or Ptr (8 bytes)":       {int32(3), 0.5, nil, vector{}},
		"argument 3 is *int, want an integer or Ptr (8 bytes)":        {int32(3), 0.5, new(int), vector{}},
		"argument 4 is struct { s string }, want a struct (16 bytes)": {int32(3), 0.5, Ptr(0), struct{ s string }{"on the host"}},
	} {
		if _, err := s.pack(args); err == nil || err.Error() != want {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
