package keeper

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// processName, as argv[0], makes any program that links this package a keeper.
const processName = "nomad-cuda-lab-keeper"

// lockFD is where New passes its lock.
const lockFD = 3

// Taking over here spares every test binary that starts a lab a TestMain.
func init() {
	if len(os.Args) != 2 || os.Args[0] != processName {
		return
	}
	dir := os.Args[1]
	if err := errors.Join(serve(dir), sweep(dir)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// serve starts programs and reaps children until it is told to stop.
func serve(dir string) error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("become a subreaper: %w", err)
	}
	unix.CloseOnExec(lockFD)
	unix.Umask(0o022) // a task's user must get through what its agent creates

	// SIGPIPE comes from reporting to an owner that has died.
	stop, childEnded := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(stop, unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGPIPE)
	signal.Notify(childEnded, unix.SIGCHLD)

	commands := readCommands()
	reports := json.NewEncoder(os.Stdout)
	started := map[int]bool{}
	for {
		var news []report
		select {
		case <-stop:
			return nil
		case command, ok := <-commands:
			if !ok {
				return nil
			}
			if pid, err := start(command, dir); err != nil {
				news = append(news, report{Error: err.Error()})
			} else {
				started[pid] = true
				news = append(news, report{PID: pid})
			}
		case <-childEnded:
			ended, _ := reap()
			for _, r := range ended {
				if started[r.PID] {
					delete(started, r.PID)
					news = append(news, r)
				}
			}
		}
		for _, r := range news {
			if err := reports.Encode(r); err != nil {
				return err
			}
		}
	}
}

func readCommands() <-chan Command {
	commands := make(chan Command)
	go func() {
		defer close(commands)
		for in := json.NewDecoder(os.Stdin); ; {
			var command Command
			if in.Decode(&command) != nil {
				return
			}
			commands <- command
		}
	}()
	return commands
}

func start(command Command, dir string) (int, error) {
	log, err := os.OpenFile(command.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return 0, err
	}
	defer log.Close()
	cmd := exec.Command(command.Path, command.Args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, command.Env, log, log
	// The signal follows the starting thread; init runs on the main one.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	pid := cmd.Process.Pid
	return pid, cmd.Process.Release() // reap waits for it
}

// reap collects the children that have ended and says whether others remain.
func reap() (ended []report, more bool) {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WALL, nil)
		switch {
		case pid <= 0:
			return ended, !errors.Is(err, unix.ECHILD)
		case status.Signaled():
			ended = append(ended, report{PID: pid, Ended: "signal: " + status.Signal().String()})
		default:
			ended = append(ended, report{PID: pid, Ended: fmt.Sprint("exit status ", status.ExitStatus())})
		}
	}
}
