package plugin

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/proto"

	"github.com/nomad-cuda/nomad-cuda/driver"
	"github.com/nomad-cuda/nomad-cuda/driver/ledger"
	"github.com/nomad-cuda/nomad-cuda/health/monitor"
	"github.com/nomad-cuda/nomad-cuda/internal/frozen"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
	"github.com/nomad-cuda/nomad-cuda/plugin/proto/driverpb"
)

// upgraded is a driver on the state that a release left, with the handle of a
// task that exited 7 while the agent was down. It has no GPUs and no access.
type upgraded struct {
	*driverServer
	handle            *driverpb.Handle
	stateDir, taskDir string
}

func newUpgraded(t *testing.T) upgraded {
	u := upgraded{driverServer: newDriverServer(hclog.NewNullLogger()), handle: new(driverpb.Handle), stateDir: frozen.Dir(t, "v1/state")}
	refuser := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	absent, api := filepath.Join(u.stateDir, "absent"), block{"address": refuser.URL}
	if err := errors.Join(proto.Unmarshal(frozen.File(t, "v1/handle.pb"), u.handle), u.configure(pack(t, block{
		"state_dir": u.stateDir, "nvml_library": absent, "cuda_library": absent, "kernel_log": absent, "nomad": api, "consul": api,
	}))); err != nil {
		t.Fatal(err)
	}
	u.taskDir = filepath.Join(u.stateDir, "tasks", string(ledger.KeyOf(u.handle.GetTask().GetId())))
	t.Cleanup(func() {
		if u.driver != nil {
			u.driver.Close()
		}
		refuser.Close()
	})
	return u
}

func (u upgraded) recoverTask(t *testing.T) error {
	_, err := u.RecoverTask(t.Context(), &driverpb.RecoverRequest{Handle: u.handle})
	return err
}

func TestAReleasedHandleRecoversItsTask(t *testing.T) {
	u := newUpgraded(t)
	if err := u.recoverTask(t); err != nil {
		t.Fatal(err)
	}
	got, err := u.InspectTask(t.Context(), &driverpb.TaskRequest{Id: u.handle.GetTask().GetId()})
	gpus := u.handle.GetTask().GetDeviceEnv()["CUDA_VISIBLE_DEVICES"]
	if err != nil || got.GetStatus().GetName() != "work" || gpus == "" || got.GetDetails().GetAttributes()["gpus"] != gpus {
		t.Errorf("the task is %v, %v; want work on %q", got, err, gpus)
	}
	view, err := u.driver.Monitor().Until(t.Context(), func(v monitor.View) bool {
		return !v.Health.Tasks[u.handle.GetTask().GetId()].Exited.IsZero()
	})
	if exit := view.Health.Tasks[u.handle.GetTask().GetId()].Exit; err != nil || exit.Code != 7 {
		t.Errorf("its exit is %+v, %v", exit, err)
	}
}

func TestANewerHandleIsRefused(t *testing.T) {
	u := newUpgraded(t)
	u.handle.Version = 999
	if err := u.recoverTask(t); err == nil || !strings.Contains(err.Error(), "version 999") {
		t.Errorf("recovery gave %v", err)
	}
}

func TestNewerFilesStopTheDriverAndStayIntact(t *testing.T) {
	for _, name := range []string{"../../node.json", "../../node.spare", "task.json", "status.json"} {
		u := newUpgraded(t)
		path := filepath.Join(u.taskDir, name)
		if err := os.WriteFile(path, []byte(frozen.Newer), 0o600); err != nil {
			t.Fatal(err)
		}
		err := u.recoverTask(t)
		if kept, _ := os.ReadFile(path); !errors.Is(err, record.ErrNewer) || string(kept) != frozen.Newer {
			t.Errorf("a newer %s gave %v, and is now %.50q", filepath.Base(name), err, kept)
		}
	}
}

func TestATaskWithACorruptEntryIsGivenUp(t *testing.T) {
	for _, corrupt := range []string{"", `{"version":1,"data":null}`, `{"version":1,"data":{}}`} {
		u := newUpgraded(t)
		if err := os.WriteFile(filepath.Join(u.taskDir, "task.json"), []byte(corrupt), 0o600); err != nil {
			t.Fatal(err)
		}
		err := u.recoverTask(t)
		if _, left := os.Stat(u.taskDir); !errors.Is(err, driver.ErrTaskNotFound) || left == nil || len(u.driver.Monitor().View().Health.Tasks) > 0 {
			t.Errorf("%q gave %v, and the task was not released", corrupt, err)
		}
	}
}
