package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"github.com/nomad-cuda/nomad-cuda/internal/text"
)

// maxRead keeps each request short, and a task's output out of our memory.
const maxRead = 1 << 20

// readFiles goes through the agent. The API module would first try the node
// itself, which an operator's machine often cannot reach.
func (c *Client) readFiles(ctx context.Context, namespace, call, alloc string, params url.Values) (data []byte, err error) {
	err = c.do(ctx, request{namespace: namespace}, func(q *api.QueryOptions) error {
		body, err := c.api.Raw().Response("/v1/client/fs/"+call+"/"+alloc+"?"+params.Encode(), q)
		if err != nil {
			return err
		}
		defer body.Close()
		data, err = io.ReadAll(io.LimitReader(body, maxRead))
		return err
	})
	return data, err
}

func (c *Client) readLog(ctx context.Context, namespace, alloc, task, stream string, offset int) ([]byte, error) {
	log, err := c.readFiles(ctx, namespace, "logs", alloc, url.Values{
		"task": {task}, "type": {stream}, "plain": {"true"}, "origin": {"start"}, "offset": {strconv.Itoa(offset)},
	})
	return log, needsCapability("read-fs", err)
}

// Result decodes into out what a finished solve printed.
func (q Queue) Result(ctx context.Context, e Ending, out any) error {
	// The log can lag behind the allocation's end.
	err := q.persist(ctx, mayPass, func() error {
		log, err := q.readLog(ctx, e.Namespace, e.Alloc, e.task, "stdout", 0)
		if err != nil {
			return err
		}
		// An earlier start in this allocation may have printed one too.
		log = bytes.TrimSpace(log)
		if json.Unmarshal(log[bytes.LastIndexByte(log, '\n')+1:], out) != nil {
			return errors.New("the task's output does not end in a result")
		}
		return nil
	})
	return e.explain("result", err)
}

// Solution copies the file that a finished solve wrote.
func (q Queue) Solution(ctx context.Context, e Ending, to io.Writer) error {
	var file api.AllocFileInfo
	err := q.persist(ctx, mayPass, func() error {
		_, err := q.get(ctx, request{namespace: e.Namespace}, "/v1/client/fs/stat/"+e.Alloc+"?path="+solutionPath, &file)
		return err
	})
	for offset := int64(0); err == nil && offset < file.Size; offset += maxRead {
		var part []byte
		size := min(maxRead, file.Size-offset)
		err = q.persist(ctx, mayPass, func() (err error) {
			part, err = q.readFiles(ctx, e.Namespace, "readat", e.Alloc, url.Values{
				"path": {solutionPath}, "offset": {fmt.Sprint(offset)}, "limit": {fmt.Sprint(size)},
			})
			if err == nil && int64(len(part)) != size {
				err = io.ErrUnexpectedEOF
			}
			return err
		})
		if err == nil {
			_, err = to.Write(part)
		}
	}
	return e.explain(solutionPath, needsCapability("read-fs", err))
}

func (e Ending) explain(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrNotFound):
		return fmt.Errorf("the solve finished, but allocation %s on %s has no %s; the node may have collected it", text.ShortID(e.Alloc), e.Node, what)
	default:
		return fmt.Errorf("the solve finished, but its %s cannot be fetched from %s: %w", what, e.Node, err)
	}
}
