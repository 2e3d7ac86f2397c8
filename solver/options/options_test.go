package options

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestValidate(t *testing.T) {
	for _, good := range []Options{Default(), {CUDA, 1e-12, time.Hour, 1024}, {CPU, 0.1, 0, 1}} {
		if err := good.Validate(); err != nil {
			t.Errorf("%+v: %v", good, err)
		}
	}
	for want, bad := range map[string]Options{
		`auto, cuda or cpu, not "gpu"`: {"gpu", 1e-4, 0, 0},
		"1e-12 to 0.1, not 0":          {Auto, 0, 0, 0},
		"1e-12 to 0.1, not 1":          {Auto, 1, 0, 0},
		"1e-12 to 0.1, not NaN":        {Auto, math.NaN(), 0, 0},
		"0 for none, not -1s":          {Auto, 1e-4, -time.Second, 0},
		"every CPU, not -1":            {Auto, 1e-4, 0, -1},
		"every CPU, not 1025":          {Auto, 1e-4, 0, 1025},
	} {
		if err := bad.Validate(); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("%+v: got %v, want ...%s", bad, err, want)
		}
	}
}

func TestParseTimeLimit(t *testing.T) {
	if got, err := ParseTimeLimit("1m30s"); err != nil || got != 90*time.Second {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := ParseTimeLimit("90"); err == nil || !strings.Contains(err.Error(), "with a unit") {
		t.Errorf("a bare number gave %v", err)
	}
}
