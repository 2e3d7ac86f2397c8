package plugin

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/nomad-cuda/nomad-cuda/plugin/proto/sharedpb"
)

// firstLook is how long a first fingerprint waits for the GPUs to be listed.
// Nomad takes 5 to 10 s over any later one.
const firstLook = 1500 * time.Millisecond

// onlyChanges sends what differs from the last message, since Nomad registers
// the node again for each fingerprint that it finds changed.
func onlyChanges[T any, M interface {
	*T
	proto.Message
}](stream grpc.ServerStreamingServer[T]) func(M) error {
	var last M
	return func(message M) error {
		if last != nil && proto.Equal(last, message) {
			return nil
		}
		last = message
		return stream.Send(message)
	}
}

func textAttribute(text string) *sharedpb.Attribute {
	return &sharedpb.Attribute{Value: &sharedpb.Attribute_StringValue{StringValue: text}}
}

func intAttribute(n int64, unit string) *sharedpb.Attribute {
	return &sharedpb.Attribute{Value: &sharedpb.Attribute_IntValue{IntValue: n}, Unit: unit}
}

func boolAttribute(b bool) *sharedpb.Attribute {
	return &sharedpb.Attribute{Value: &sharedpb.Attribute_BoolValue{BoolValue: b}}
}
