package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/nomad-cuda/nomad-cuda/health/scan"
	"github.com/nomad-cuda/nomad-cuda/health/xid"
)

type explainCommand struct{ streams }

func (explainCommand) Synopsis() string { return "Classify log lines as GPU or disk faults" }

func (explainCommand) Help() string {
	return `Usage: nomad-cuda explain [options] < LOG

  Reads a program's output or the kernel log on standard input. Prints one line
  for each line read: its class (sticky, device, oom, node-disk or benign), a
  tab, and the reason.

Options:

  -xid N=CLASS
    Give Xid N the class ignore, warn, application, device or retire, as the
    driver's xid block does. May be repeated.`
}

func (c explainCommand) Run(args []string) int {
	table, err := parseExplainArgs(args)
	if err != nil {
		return c.fail(err)
	}
	if err := explain(c.in, c.out, table); err != nil {
		return c.fail(err)
	}
	return 0
}

func parseExplainArgs(args []string) (xid.Table, error) {
	overrides := map[xid.Class][]int{}
	flags := flag.NewFlagSet("explain", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.Func("xid", "", func(value string) error {
		number, class, found := strings.Cut(value, "=")
		n, err := strconv.Atoi(number)
		if !found || err != nil {
			return errors.New("want N=CLASS, such as 13=warn")
		}
		overrides[xid.Class(class)] = append(overrides[xid.Class(class)], n)
		return nil
	})
	if err := flags.Parse(args); err != nil {
		return xid.Table{}, err
	}
	if flags.NArg() > 0 {
		return xid.Table{}, fmt.Errorf("unexpected argument %q: explain reads standard input", flags.Arg(0))
	}
	return xid.NewTable(overrides)
}

func explain(in io.Reader, out io.Writer, table xid.Table) error {
	answers := bufio.NewWriter(out)
	lines, err := readText(flushingReader{in, answers})
	if errors.Is(err, io.EOF) {
		return nil
	}
	if err != nil {
		return err
	}
	classifier := scan.NewClassifier(table)
	for midLine := false; ; {
		piece, err := lines.ReadSlice('\n')
		_, _ = classifier.Write(piece)
		if errors.Is(err, bufio.ErrBufferFull) {
			midLine = true
			continue
		}
		if midLine || len(piece) > 0 {
			f := classifier.End()
			fmt.Fprintf(answers, "%s\t%s\n", f.Class, f.Reason)
			midLine = false
		}
		if errors.Is(err, io.EOF) {
			return answers.Flush()
		}
		if err != nil {
			return err
		}
	}
}

// flushingReader sends the answers so far before it waits for input, so that
// they are prompt under tail -f and still batched on a large file.
type flushingReader struct {
	in      io.Reader
	answers *bufio.Writer
}

func (r flushingReader) Read(p []byte) (int, error) {
	if err := r.answers.Flush(); err != nil {
		return 0, err
	}
	return r.in.Read(p)
}

// readText decodes input that starts with a byte order mark: in UTF-16, as
// Windows saves logs, no fault would be found.
func readText(in io.Reader) (*bufio.Reader, error) {
	raw := bufio.NewReader(in)
	first, err := raw.Peek(1)
	if err != nil {
		return nil, err
	}
	// The decoder waits for three bytes, which would delay a short first line.
	if first[0] < utf8.RuneSelf {
		return raw, nil
	}
	return bufio.NewReader(transform.NewReader(raw, unicode.BOMOverride(transform.Nop))), nil
}
