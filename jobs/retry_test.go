package jobs

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cuda/nomad-cuda/internal/endpoint"
)

func TestAnotherNodesAllocationReplacesNoneOfASystemJob(t *testing.T) {
	for jobType, want := range map[string][]string{api.JobTypeSystem: {"first"}, api.JobTypeSysbatch: {"first"}, api.JobTypeBatch: nil} {
		allocs := []api.AllocationListStub{
			{ID: "first", NodeID: "node1", CreateIndex: 1, ClientStatus: api.AllocClientStatusFailed},
			{ID: "second", NodeID: "node2", CreateIndex: 2, ClientStatus: api.AllocClientStatusRunning},
		}
		for i := range allocs {
			allocs[i].Name, allocs[i].JobType, allocs[i].DesiredStatus = "job.group[0]", jobType, api.AllocDesiredStatusRun
		}
		nomad := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(allocs) }))
		t.Cleanup(nomad.Close)
		client, err := NewClient(endpoint.Config{Address: nomad.URL})
		if err != nil {
			t.Fatal(err)
		}
		ended, err := client.Unsuccessful(t.Context(), Key{ID: "job"})
		var got []string
		for _, ending := range ended {
			got = append(got, ending.Alloc)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("a %s job has lost %q (%v), want %q", jobType, got, err, want)
		}
	}
}
