package supervisor

import (
	"encoding/json"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/nomad-cuda/nomad-cuda/driver/cgroup"
	"github.com/nomad-cuda/nomad-cuda/internal/unixsock"
)

func TestAStopIsRepeatedAfterALostConnection(t *testing.T) {
	dir := t.TempDir()
	listener, err := unixsock.Listen(filepath.Join(dir, socketFile))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	client := Attach(t.Context(), dir, cgroup.Group{})
	client.Stop(syscall.SIGTERM, time.Hour)

	for _, connection := range []string{"first", "second"} {
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		var got request
		err = conn.SetDeadline(time.Now().Add(time.Minute))
		for requests := json.NewDecoder(conn); err == nil && !got.Stop; {
			err = requests.Decode(&got)
		}
		conn.Close()
		if err != nil || got.Signal != syscall.SIGTERM || got.Timeout != time.Hour {
			t.Fatalf("the %s connection brought %+v, %v", connection, got, err)
		}
	}
}
