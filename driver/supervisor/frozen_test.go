package supervisor

import (
	"encoding/json"
	"testing"

	"github.com/nomad-cuda/nomad-cuda/internal/frozen"
)

func TestReleasedStatusesOpenWhole(t *testing.T) {
	frozen.Open(t, statusFormat, "v1/every-field/status.json")
	frozen.Open(t, statusFormat, "v1/state/tasks/*/status.json")
}

// A supervisor from before an upgrade hears requests from the new driver.
func TestRequestsKeepTheirFields(t *testing.T) {
	old := frozen.File(t, "v1/every-field/request.json")
	var r request
	if err := json.Unmarshal(old, &r); err != nil {
		t.Fatal(err)
	}
	frozen.Keeps(t, old, r)
}
