package plugin

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/nomad-cuda/nomad-cuda/driver"
	"github.com/nomad-cuda/nomad-cuda/internal/wait"
	"github.com/nomad-cuda/nomad-cuda/plugin/proto/driverpb"
)

// handleVersion is of the task handle. The handle holds only Nomad's own task:
// all else is in the state directory, under the task's id.
const handleVersion = 1

const minStatsInterval = 100 * time.Millisecond

// answer runs a call that needs the driver.
func answer[T any](ctx context.Context, s *driverServer, call func(*driver.Driver) (*T, error)) (*T, error) {
	d, err := s.open(ctx)
	if err != nil {
		return nil, err
	}
	return call(d)
}

// acknowledge is answer for calls that return nothing.
func acknowledge(ctx context.Context, s *driverServer, call func(*driver.Driver) error) (*emptypb.Empty, error) {
	return answer(ctx, s, func(d *driver.Driver) (*emptypb.Empty, error) { return &emptypb.Empty{}, call(d) })
}

func (s *driverServer) StartTask(ctx context.Context, r *driverpb.StartRequest) (*driverpb.StartResponse, error) {
	dropAgentSecrets(r.GetTask().GetEnv())
	spec, invalid := parseTask(r.GetTask())
	if _, err := acknowledge(ctx, s, func(d *driver.Driver) error {
		if invalid != nil {
			return d.Reject(spec, invalid)
		}
		return d.Start(ctx, spec)
	}); err != nil {
		driver.EndLogs(spec)
		return nil, err
	}
	handle := &driverpb.Handle{Version: handleVersion, Task: r.GetTask(), State: driverpb.TaskState_TASK_STATE_RUNNING}
	return &driverpb.StartResponse{Handle: handle}, nil
}

func (s *driverServer) RecoverTask(ctx context.Context, r *driverpb.RecoverRequest) (*emptypb.Empty, error) {
	if v := r.GetHandle().GetVersion(); v > handleVersion {
		return nil, fmt.Errorf("the task's handle has version %d, and this release reads up to %d", v, handleVersion)
	}
	return acknowledge(ctx, s, func(d *driver.Driver) error { return d.Recover(r.GetHandle().GetTask().GetId()) })
}

func (s *driverServer) WaitTask(ctx context.Context, r *driverpb.TaskRequest) (*driverpb.WaitResponse, error) {
	return answer(ctx, s, func(d *driver.Driver) (*driverpb.WaitResponse, error) {
		result, err := d.Wait(ctx, r.GetId())
		return &driverpb.WaitResponse{Exit: exitOf(result), Error: result.Failure}, err
	})
}

func exitOf(result driver.Result) *driverpb.Exit {
	return &driverpb.Exit{Code: int32(result.Code), Signal: int32(result.Signal), Oom: result.OOM}
}

func (s *driverServer) StopTask(ctx context.Context, r *driverpb.StopRequest) (*emptypb.Empty, error) {
	return acknowledge(ctx, s, func(d *driver.Driver) error {
		return d.Stop(ctx, r.GetId(), r.GetSignal(), r.GetTimeout().AsDuration())
	})
}

func (s *driverServer) DestroyTask(ctx context.Context, r *driverpb.DestroyRequest) (*emptypb.Empty, error) {
	return acknowledge(ctx, s, func(d *driver.Driver) error { return d.Destroy(ctx, r.GetId(), r.GetForce()) })
}

func (s *driverServer) SignalTask(ctx context.Context, r *driverpb.SignalRequest) (*emptypb.Empty, error) {
	return acknowledge(ctx, s, func(d *driver.Driver) error { return d.Signal(r.GetId(), r.GetSignal()) })
}

func (s *driverServer) InspectTask(ctx context.Context, r *driverpb.TaskRequest) (*driverpb.InspectResponse, error) {
	return answer(ctx, s, func(d *driver.Driver) (*driverpb.InspectResponse, error) {
		task, err := d.Inspect(r.GetId())
		if err != nil {
			return nil, err
		}
		state := &driverpb.InspectResponse_Status{
			Id: task.Attempt.ID, Name: task.Attempt.Name, State: driverpb.TaskState_TASK_STATE_RUNNING,
			Started: timestamppb.New(task.Started), Ended: timestamppb.New(task.Ended),
		}
		if task.Result != nil {
			state.State, state.Exit = driverpb.TaskState_TASK_STATE_EXITED, exitOf(*task.Result)
		}
		details := map[string]string{
			"pid": strconv.Itoa(task.PID), "gpus": strings.Join(task.Attempt.GPUs, ","), "cgroups": strings.Join(task.Cgroups, ","),
		}
		return &driverpb.InspectResponse{Status: state, Details: &driverpb.InspectResponse_Details{Attributes: details}}, nil
	})
}

func (s *driverServer) TaskEvents(_ *emptypb.Empty, stream grpc.ServerStreamingServer[driverpb.Event]) error {
	ctx := stream.Context()
	d, err := s.open(ctx)
	for ; err != nil; d, err = s.open(ctx) {
		if !wait.For(ctx, reopenPeriod) {
			return nil
		}
	}
	for {
		select {
		case event := <-d.Events():
			if err := stream.Send(&driverpb.Event{
				TaskId: event.Attempt.ID, AllocId: event.Attempt.Alloc, TaskName: event.Attempt.Name,
				Timestamp: timestamppb.New(event.At), Message: event.Message, Annotations: event.Annotations,
			}); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func (s *driverServer) TaskStats(r *driverpb.StatsRequest, stream grpc.ServerStreamingServer[driverpb.StatsResponse]) error {
	d, err := s.open(stream.Context())
	if err != nil {
		return err
	}
	last, err := d.Usage(r.GetId())
	for usage := last; err == nil; usage, err = d.Usage(r.GetId()) {
		stats := &driverpb.StatsResponse_Stats{Id: r.GetId(), Timestamp: timestamppb.New(usage.At), Usage: usageBetween(last, usage)}
		if err := stream.Send(&driverpb.StatsResponse{Stats: stats}); err != nil {
			return err
		}
		if last = usage; !wait.For(stream.Context(), max(r.GetInterval().AsDuration(), minStatsInterval)) {
			return nil
		}
	}
	return err
}

func usageBetween(last, now driver.Usage) *driverpb.Usage {
	percent := func(spent time.Duration) float64 {
		return 100 * float64(max(spent, 0)) / float64(max(now.At.Sub(last.At), 1))
	}
	user, system := percent(now.User-last.User), percent(now.System-last.System)
	cpu := &driverpb.CPU{
		User: user, System: system, Percent: user + system, Ticks: (user + system) / 100 * now.CoreMHz,
		Measured: []driverpb.CPU_Field{driverpb.CPU_FIELD_SYSTEM, driverpb.CPU_FIELD_USER, driverpb.CPU_FIELD_PERCENT},
	}
	memory := &driverpb.Memory{Rss: now.RSS, Measured: []driverpb.Memory_Field{driverpb.Memory_FIELD_RSS}}
	if now.Full {
		cpu.ThrottledPeriods, cpu.ThrottledTime = now.ThrottledPeriods, uint64(now.Throttled)
		cpu.Measured = append(cpu.Measured, driverpb.CPU_FIELD_THROTTLED_PERIODS, driverpb.CPU_FIELD_THROTTLED_TIME)
		memory.Cache, memory.Peak, memory.Usage, memory.Swap = now.Cache, now.Peak, now.Total, now.Swap
		memory.Measured = append(memory.Measured,
			driverpb.Memory_FIELD_CACHE, driverpb.Memory_FIELD_PEAK, driverpb.Memory_FIELD_USAGE, driverpb.Memory_FIELD_SWAP)
	}
	return &driverpb.Usage{Cpu: cpu, Memory: memory}
}
