package main

import (
	"io"
	"slices"
	"strings"
	"testing"
)

func TestFlags(t *testing.T) {
	o, err := parse([]string{"-seeds", "3-5,42"}, io.Discard)
	if err != nil || !slices.Equal(o.seeds, []uint64{3, 4, 5, 42}) || o.jobs != 300 || o.faults != 30 {
		t.Errorf("got %+v and the error %v", o, err)
	}
	for args, want := range map[string]string{
		"-seeds 5-3":                   `"5-3" is neither`,
		"-seeds 1,":                    `"" is neither`,
		"-seeds 0-9223372036854775807": "more than 10000",
		"-jobs 0":                      "1 to 3000 jobs",
		"-jobs 10":                     "1 to 10 faults, not 30",
		"-kinds sticky,flood":          `"flood"`,
		"-parallel 0":                  "above 0",
		"7":                            "unexpected",
	} {
		if _, err := parse(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", args, err, want)
		}
	}
}
