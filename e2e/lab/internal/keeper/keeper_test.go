package keeper

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func newKeeper(t *testing.T) (*Keeper, string) {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	lock, err := os.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	k, err := New(dir, lock)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { k.Close() })
	return k, dir
}

func shell(t *testing.T, k *Keeper, dir, script string) *Process {
	t.Helper()
	p, err := k.Start(Command{Path: "/bin/sh", Args: []string{"-c", script}, Log: filepath.Join(dir, "log")})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestReportsHowProgramsEnd(t *testing.T) {
	k, dir := newKeeper(t)
	for _, test := range [][2]string{{"echo one; exit 3", "exit status 3"}, {"echo two >&2; kill -9 $$", "signal: killed"}} {
		p := shell(t, k, dir, test[0])
		<-p.Done()
		if p.Ended() != test[1] {
			t.Errorf("%q ended with %q, want %q", test[0], p.Ended(), test[1])
		}
	}
	if log, _ := os.ReadFile(filepath.Join(dir, "log")); string(log) != "one\ntwo\n" {
		t.Errorf("the log holds %q", log)
	}
	if _, err := k.Start(Command{Path: "/no/such/program", Log: os.DevNull}); err == nil || !strings.Contains(err.Error(), "/no/such/program") {
		t.Errorf("starting a missing program gave %v", err)
	}
}

func TestCloseEndsDetachedDescendantsAndNoOthers(t *testing.T) {
	bystander := exec.CommandContext(t.Context(), "sleep", "600")
	if err := bystander.Start(); err != nil {
		t.Fatal(err)
	}
	k, dir := newKeeper(t)
	<-shell(t, k, dir, `(setsid env -i /bin/sh -c 'cd /; trap "" TERM; sleep 600 & sleep 600' &)`).Done()

	var sleepers []Descendant
	for deadline := time.Now().Add(time.Minute); len(sleepers) != 2; time.Sleep(killInterval) {
		all, err := k.Descendants()
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("want two sleeping descendants, have %v, %v", all, err)
		}
		sleepers = slices.DeleteFunc(all, func(d Descendant) bool { return d.Args[0] != "sleep" })
	}
	if err := k.Close(); err != nil {
		t.Fatal(err)
	}
	for _, d := range sleepers {
		if args := commandLine(d.PID); slices.Equal(args, d.Args) {
			t.Errorf("%v survived", d)
		}
	}
	if len(commandLine(bystander.Process.Pid)) == 0 {
		t.Error("a process of the same name that the keeper did not start was ended")
	}
}

func TestProgramsDieWithAKilledKeeper(t *testing.T) {
	k, dir := newKeeper(t)
	p := shell(t, k, dir, "exec sleep 600")
	if err := syscall.Kill(k.PID(), syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	<-p.Done()
	for deadline := time.Now().Add(time.Minute); len(commandLine(p.Pid)) > 0; time.Sleep(killInterval) {
		if time.Now().After(deadline) {
			t.Fatal("the program outlived its keeper")
		}
	}
	if err := k.Close(); err == nil {
		t.Error("Close did not report that the keeper could not clean up")
	}
}
