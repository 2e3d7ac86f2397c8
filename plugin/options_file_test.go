package plugin

import (
	"strings"
	"testing"
)

func TestABlockFromAFileIsHeldToTheSchema(t *testing.T) {
	for want, config := range map[string]block{
		"recovery.probs is not an option":  {"recovery": block{"probs": "3"}},
		"recovery must be a block":         {"recovery": "3"},
		"nomad must be one block":          {"nomad": []any{block{}, block{}}},
		"ignored_gpu_ids must be a list":   {"ignored_gpu_ids": "GPU-1"},
		"state_dir must be a single value": {"state_dir": block{}},
		`recovery.probes is "1", but must`: {"recovery": block{"probes": "1"}},
	} {
		if _, err := ReadDriverBlock(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v, want %q", config, err, want)
		}
	}
}
