// Package mps reads linear programs in fixed or free MPS format, plain or
// compressed with gzip, bzip2 or zstd.
//
// Where solvers read a file differently, the reader takes one meaning and says
// so in a warning; docs/solver.md lists the cases. Errors and warnings are safe
// to print whatever the file holds.
package mps

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// Options change how a file is read.
type Options struct {
	// Relax reads integer variables as continuous instead of refusing them.
	Relax bool
	// Warn, if set, is told of the first few cases of each kind of warning.
	Warn func(message string)
}

// limits bound what a file can make the reader do.
type limits struct {
	bytes    int64 // after decompression
	filler   int64 // bytes in a row that add nothing to the model
	lines    int   // rows, and likewise columns
	nonzeros int
}

var defaultLimits = limits{bytes: 32 << 30, filler: 16 << 20, lines: 100_000_000, nonzeros: 1_000_000_000}

const (
	maxLineBytes  = 64 << 10
	maxZstdWindow = 128 << 20
)

// ReadFile reads the model at path. It returns as soon as ctx ends, even when
// the file is a pipe or a mount that has stopped answering.
func ReadFile(ctx context.Context, path string, options Options) (*lp.Model, error) {
	type outcome struct {
		model *lp.Model
		err   error
	}
	done := make(chan outcome, 1)
	warnings := make(chan string)
	warn := options.Warn
	if warn != nil {
		// Warn runs on the caller's goroutine, so never after ReadFile returns.
		options.Warn = func(message string) {
			select {
			case warnings <- message:
			case <-ctx.Done():
			}
		}
	}
	go func() {
		model, err := readFile(ctx, path, options)
		done <- outcome{model, err}
	}()
	for {
		select {
		case message := <-warnings:
			warn(message)
		case <-ctx.Done():
			return nil, ctx.Err()
		case o := <-done:
			if pathErr, ok := errors.AsType[*fs.PathError](o.err); ok {
				o.err = pathErr.Err // its text repeats the path, unquoted
			}
			if o.err != nil {
				return nil, fmt.Errorf("%q: %w", path, o.err)
			}
			return o.model, nil
		}
	}
}

func readFile(ctx context.Context, path string, options Options) (*lp.Model, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Size() > defaultLimits.bytes {
		return nil, defaultLimits.tooLarge()
	}
	return Read(ctx, file, options)
}

// Read reads a model from r, to its end.
func Read(ctx context.Context, r io.Reader, options Options) (*lp.Model, error) {
	return read(ctx, r, options, defaultLimits)
}

func read(ctx context.Context, r io.Reader, options Options, l limits) (*lp.Model, error) {
	text, release, err := decode(r)
	if err != nil {
		return nil, err
	}
	defer release()

	p := newParser(options, l)
	lines := newLineScanner(ctx, text, l)
	for lines.Scan() {
		p.line++
		if err := p.parseLine(lines.Bytes()); err != nil {
			if lines.Err() != nil {
				break // the line is only what came before the failure
			}
			return nil, fmt.Errorf("line %d: %w", p.line, err)
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("line %d: %w", p.line+1, explainReadError(err))
	}
	return p.finish()
}

func (l limits) tooLarge() error {
	return fmt.Errorf("the model is larger than the limit of %d bytes of text", l.bytes)
}
