// Package plugin speaks Nomad's plugin protocol, as the task driver and as the
// device plugin. It only translates: the work is done in packages driver and
// monitor.
package plugin

import (
	"context"
	"errors"
	"os"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/nomad-cuda/nomad-cuda/internal/version"
	"github.com/nomad-cuda/nomad-cuda/jobs"
	"github.com/nomad-cuda/nomad-cuda/plugin/proto/basepb"
	"github.com/nomad-cuda/nomad-cuda/plugin/proto/devicepb"
	"github.com/nomad-cuda/nomad-cuda/plugin/proto/driverpb"
	"github.com/nomad-cuda/nomad-cuda/plugin/proto/sharedpb"
)

// The names that the binary must have, or be linked as, in Nomad's plugin_dir.
const (
	DriverFile = "nomad-driver-cuda"
	DeviceFile = "nomad-device-cuda"
)

const (
	apiVersion = "v0.1.0"
	// deviceName differs from nomad-device-nvidia's, so that logs tell them apart.
	deviceName = "cuda-gpu"
)

var handshake = goplugin.HandshakeConfig{
	ProtocolVersion:  2,
	MagicCookieKey:   "NOMAD_PLUGIN_MAGIC_COOKIE",
	MagicCookieValue: "e4327c2e01eabfd75a8a67adb114fb34a757d57eee7728d857a8cec6e91a7255",
}

// ServeDriver is the driver plugin's process.
func ServeDriver() {
	log := newLogger()
	server := newDriverServer(log)
	serve(log, func(s *grpc.Server) {
		basepb.RegisterBasePluginServer(s, &baseServer{
			kind: basepb.PluginType_PLUGIN_TYPE_DRIVER, name: jobs.DriverName,
			schema: schemaOf[driverOptions](), configure: server.configure,
		})
		driverpb.RegisterDriverServer(s, server)
	})
}

// ServeDevice is the device plugin's process.
func ServeDevice() {
	log := newLogger()
	server := newDeviceServer(log)
	serve(log, func(s *grpc.Server) {
		basepb.RegisterBasePluginServer(s, &baseServer{
			kind: basepb.PluginType_PLUGIN_TYPE_DEVICE, name: deviceName,
			schema: schemaOf[deviceOptions](), configure: server.configure,
		})
		devicepb.RegisterDevicePluginServer(s, server)
	})
}

// newLogger writes what the agent merges into its own log, at its own level.
func newLogger() hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Level: hclog.Debug, Output: os.Stderr, JSONFormat: true})
}

func serve(log hclog.Logger, register func(*grpc.Server)) {
	go exitWithAgent()
	goplugin.Serve(&goplugin.ServeConfig{
		HandshakeConfig: handshake,
		Plugins:         goplugin.PluginSet{"nomad-cuda": services{register: register}},
		GRPCServer:      goplugin.DefaultGRPCServer,
		Logger:          log,
	})
}

// exitWithAgent keeps a plugin from outliving an agent that crashed. It would
// hold the state directory against its successor, with an outdated configuration
// and nowhere to log.
//
// It must be prompt: an agent that is restarted at once would reattach to this
// process, and fail the allocations that it was setting up when that ends.
func exitWithAgent() {
	// Only kernels without pidfds, before 5.3, need the period.
	const periodMillis = 100
	agent, timeout := os.Getppid(), -1
	pidfd, err := unix.PidfdOpen(agent, 0)
	if err != nil {
		pidfd, timeout = -1, periodMillis
	}
	for os.Getppid() == agent {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, timeout)
	}
	os.Exit(1)
}

// services is the server half of a go-plugin plugin.
type services struct {
	goplugin.NetRPCUnsupportedPlugin
	register func(*grpc.Server)
}

func (s services) GRPCServer(_ *goplugin.GRPCBroker, server *grpc.Server) error {
	s.register(server)
	return nil
}

func (services) GRPCClient(context.Context, *goplugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, errors.ErrUnsupported
}

type baseServer struct {
	basepb.UnimplementedBasePluginServer
	kind   basepb.PluginType
	name   string
	schema *sharedpb.Spec
	// configure must only check and keep the configuration: Nomad also calls it
	// on copies of the plugin that it is about to kill.
	configure func(msgpack []byte) error
}

func (b *baseServer) PluginInfo(context.Context, *emptypb.Empty) (*basepb.Info, error) {
	return &basepb.Info{Type: b.kind, ApiVersions: []string{apiVersion}, Version: version.Version, Name: b.name}, nil
}

func (b *baseServer) ConfigSchema(context.Context, *emptypb.Empty) (*basepb.Schema, error) {
	return &basepb.Schema{Spec: b.schema}, nil
}

func (b *baseServer) SetConfig(_ context.Context, config *basepb.Config) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, b.configure(config.GetMsgpack())
}
