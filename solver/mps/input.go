package mps

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decode undoes the compression and the byte-order mark that r's content shows.
func decode(r io.Reader) (text io.Reader, release func(), err error) {
	buffered := bufio.NewReaderSize(r, maxLineBytes)
	magic, err := buffered.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	text, release = buffered, func() {}
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		if text, err = gzip.NewReader(buffered); err != nil {
			return nil, nil, explainReadError(err)
		}
	case bytes.HasPrefix(magic, []byte("BZh")):
		text = bzip2.NewReader(buffered)
	case isZstd(magic):
		decoder, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return nil, nil, err
		}
		text, release = decoder, decoder.Close
	case string(magic) == "PK\x03\x04", string(magic) == "\xfd7zX":
		return nil, nil, errors.New("zip and xz files are not supported: use gzip, bzip2 or zstd")
	}
	if text, err = withoutBOM(text); err != nil {
		release()
		return nil, nil, explainReadError(err)
	}
	return text, release, nil
}

// withoutBOM spares a file that starts in ASCII the decoder's copying.
func withoutBOM(text io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(text)
	first, err := buffered.Peek(1)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case err == nil && first[0] >= utf8.RuneSelf:
		return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), nil
	}
	return buffered, nil
}

// isZstd also knows the skippable frame that pzstd starts its files with.
func isZstd(magic []byte) bool {
	return string(magic) == "\x28\xb5\x2f\xfd" || string(magic) == "\x50\x2a\x4d\x18"
}

func explainReadError(err error) error {
	switch {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("the line is longer than the limit of %d bytes", maxLineBytes)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return errors.New("the compressed file is truncated")
	case errors.Is(err, zstd.ErrWindowSizeExceeded):
		return fmt.Errorf("the zstd window is larger than the limit of %d bytes", maxZstdWindow)
	}
	return err
}

// guardedReader stops at the size limit and when its context ends.
type guardedReader struct {
	ctx    context.Context
	r      io.Reader
	limits limits
	total  int64
}

func (g *guardedReader) Read(p []byte) (int, error) {
	if err := g.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := g.r.Read(p)
	if g.total += int64(n); g.total > g.limits.bytes {
		return 0, g.limits.tooLarge()
	}
	return n, err
}

func newLineScanner(ctx context.Context, text io.Reader, l limits) *bufio.Scanner {
	scanner := bufio.NewScanner(&guardedReader{ctx: ctx, r: text, limits: l})
	scanner.Buffer(make([]byte, maxLineBytes+len("\r\n")), 0)
	scanner.Split(splitLines)
	return scanner
}

// splitLines ends a line at LF, CRLF or a lone CR.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	const usualLine = 256 // bounds the search in a file that has no LF
	if end := bytes.IndexByte(data[:min(len(data), usualLine)], '\n'); end > 0 {
		if line = data[:end]; line[end-1] == '\r' {
			line = line[:end-1]
		}
		if bytes.IndexByte(line, '\r') < 0 {
			return end + 1, line, nil
		}
	}
	for i, c := range data {
		switch {
		case c > '\r':
		case c == '\n':
			return i + 1, data[:i], nil
		case c != '\r':
		case i+1 == len(data) && !atEOF:
			return 0, nil, nil // an LF may follow
		case i+1 < len(data) && data[i+1] == '\n':
			return i + 2, data[:i], nil
		default:
			return i + 1, data[:i], nil
		}
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}
