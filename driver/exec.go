package driver

import (
	"context"

	"github.com/nomad-cuda/nomad-cuda/driver/supervisor"
)

// maxCollected bounds each stream of a command whose output is kept in memory.
const maxCollected = 64 << 10

// Exec starts a command with a task's user, environment, limits and confinement.
// It ends with ctx, and with the task.
func (d *Driver) Exec(ctx context.Context, id string, command supervisor.Command) (*supervisor.Session, error) {
	t, err := d.task(id)
	if err != nil {
		return nil, err
	}
	return t.supervisor.Exec(ctx, command)
}

// Run is [Driver.Exec] without input, as for a script check. It returns the exit
// and the end of each stream.
func (d *Driver) Run(ctx context.Context, id string, args []string) (supervisor.Output, error) {
	var all supervisor.Output
	session, err := d.Exec(ctx, id, supervisor.Command{Args: args})
	if err != nil {
		return all, err
	}
	defer session.Close()
	// If this fails, Receive says why.
	_ = session.Send(supervisor.Input{CloseStdin: true})
	for all.Exit == nil {
		output, err := session.Receive()
		if ctx.Err() != nil {
			return all, ctx.Err()
		} else if err != nil {
			return all, err
		}
		all = supervisor.Output{Stdout: appendTail(all.Stdout, output.Stdout), Stderr: appendTail(all.Stderr, output.Stderr), Exit: output.Exit}
	}
	return all, nil
}

func appendTail(kept, more []byte) []byte {
	kept = append(kept, more...)
	return kept[max(0, len(kept)-maxCollected):]
}
