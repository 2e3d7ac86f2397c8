package plugin

import (
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"github.com/nomad-cuda/nomad-cuda/driver"
	"github.com/nomad-cuda/nomad-cuda/driver/supervisor"
	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/plugin/proto/driverpb"
)

type execStream = grpc.BidiStreamingServer[driverpb.ExecInput, driverpb.ExecOutput]

// ExecTask runs script checks and change scripts.
func (s *driverServer) ExecTask(ctx context.Context, r *driverpb.ExecRequest) (*driverpb.ExecResponse, error) {
	return answer(ctx, s, func(d *driver.Driver) (*driverpb.ExecResponse, error) {
		ctx := ctx
		if timeout := r.GetTimeout().AsDuration(); timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, timeout)
			defer cancel()
		}
		output, err := d.Run(ctx, r.GetId(), r.GetArgs())
		if err != nil {
			return nil, status.FromContextError(err).Err()
		}
		return &driverpb.ExecResponse{Stdout: output.Stdout, Stderr: output.Stderr, Exit: commandExit(output.Exit)}, nil
	})
}

func commandExit(exit *health.Exit) *driverpb.Exit {
	return exitOf(driver.Result{Code: exit.Code, Signal: exit.Signal})
}

// ExecTaskStreaming is nomad alloc exec.
func (s *driverServer) ExecTaskStreaming(stream execStream) error {
	d, err := s.open(stream.Context())
	if err != nil {
		return err
	}
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	setup := first.GetSetup()
	if setup == nil {
		return errors.New("the first message of an exec must name the task and the command")
	}
	session, err := d.Exec(stream.Context(), setup.GetId(), supervisor.Command{Args: setup.GetArgs(), Terminal: setup.GetTerminal()})
	if err != nil {
		return err
	}
	defer session.Close()
	go forwardInput(stream, session)

	for {
		output, err := session.Receive()
		if err != nil {
			return err
		}
		if output.Exit != nil {
			return errors.Join(
				stream.Send(&driverpb.ExecOutput{Stdout: &driverpb.IO{Close: true}}),
				stream.Send(&driverpb.ExecOutput{Stderr: &driverpb.IO{Close: true}}),
				stream.Send(&driverpb.ExecOutput{Exited: true, Exit: commandExit(output.Exit)}),
			)
		}
		message := &driverpb.ExecOutput{Stdout: &driverpb.IO{Data: output.Stdout}}
		if len(output.Stderr) > 0 {
			message = &driverpb.ExecOutput{Stderr: &driverpb.IO{Data: output.Stderr}}
		}
		if err := stream.Send(message); err != nil {
			return err
		}
	}
}

// forwardInput ends with the stream, at the latest when its handler returns.
func forwardInput(stream execStream, session *supervisor.Session) {
	for {
		message, err := stream.Recv()
		input := supervisor.Input{Stdin: message.GetStdin().GetData(), CloseStdin: message.GetStdin().GetClose() || err != nil}
		if size := message.GetSize(); size != nil {
			input.Size = &supervisor.Size{Rows: uint16(size.GetHeight()), Columns: uint16(size.GetWidth())}
		}
		if session.Send(input) != nil || err != nil {
			return
		}
	}
}
