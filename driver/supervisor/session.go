package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"path/filepath"

	"github.com/nomad-cuda/nomad-cuda/internal/unixsock"
)

// Session is the driver's end of a command that runs as the task. Closing it, or
// the end of its context, ends the command.
type Session struct {
	conn    net.Conn
	outputs *json.Decoder
	unwatch func() bool
}

// Exec starts a command beside the task's main process.
func (c *Client) Exec(ctx context.Context, command Command) (*Session, error) {
	conn, err := unixsock.Dial(ctx, filepath.Join(c.dir, socketFile))
	if refused(err) {
		return nil, errTaskEnded
	} else if err != nil {
		return nil, err
	}
	s := &Session{conn: conn, outputs: json.NewDecoder(conn), unwatch: context.AfterFunc(ctx, func() { conn.Close() })}
	if err := json.NewEncoder(conn).Encode(request{Exec: &command}); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Send passes input to the command.
func (s *Session) Send(input Input) error { return json.NewEncoder(s.conn).Encode(input) }

// Receive returns the next output. The last has Exit set.
func (s *Session) Receive() (Output, error) {
	var output Output
	if err := s.outputs.Decode(&output); err != nil {
		return output, fmt.Errorf("the command was cut off: %w", err)
	}
	if output.Error != "" {
		return output, errors.New(output.Error)
	}
	return output, nil
}

// Close ends the session.
func (s *Session) Close() {
	s.unwatch()
	s.conn.Close()
}
