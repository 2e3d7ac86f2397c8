package cudaerr

import (
	"slices"
	"testing"
)

func TestEveryCodeIsFoundByItsNumber(t *testing.T) {
	for _, e := range table {
		if got, found := e.code.lookup(); !found || got != e {
			t.Errorf("lookup(%d) = %+v, %t; is the table sorted and free of repeats?", e.code, got, found)
		}
	}
}

func TestDescriptions(t *testing.T) {
	type description struct {
		name, runtimeName, text string
		known                   bool
	}
	for code, want := range map[Code]description{
		719:   {"CUDA_ERROR_LAUNCH_FAILED", "cudaErrorLaunchFailure", "unspecified launch failure", true},
		9:     {"CUDA_ERROR_9", "cudaErrorInvalidConfiguration", "invalid configuration argument", true},
		12345: {"CUDA_ERROR_12345", "", "unrecognized error code", false},
	} {
		if got := (description{code.Name(), code.RuntimeName(), code.Text(), code.Known()}); got != want {
			t.Errorf("code %d: got %+v, want %+v", code, got, want)
		}
	}
}

func TestClasses(t *testing.T) {
	got := map[Class][]Code{}
	for code := range All() {
		got[code.Class()] = append(got[code.Class()], code)
	}
	for class, want := range map[Class][]Code{
		Sticky:      {226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911},
		Device:      {46, 100, 214, 220, 802, 803, 999},
		OutOfMemory: {2},
	} {
		if !slices.Equal(got[class], want) {
			t.Errorf("class %d: got %v, want %v", class, got[class], want)
		}
	}
	if class := Code(12345).Class(); class != Other {
		t.Errorf("an unknown code has class %d, want Other", class)
	}
}
