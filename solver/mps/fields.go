package mps

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"

	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// fields are the words of one line. They alias the scanner's buffer.
type fields [][]byte

// splitFree appends the words of line, as free MPS separates them, to f.
func splitFree(f fields, line []byte) (fields, error) {
	start := -1
	for i, c := range line {
		switch {
		case c > ' ' && c != 0x7f:
			if start < 0 {
				start = i
			}
		case c != ' ' && c != '\t' && c != '\f':
			return nil, fmt.Errorf("control character 0x%02x: this is not MPS text", c)
		case start >= 0:
			f, start = append(f, line[start:i]), -1
		}
	}
	if start >= 0 {
		f = append(f, line[start:])
	}
	return f, nil
}

// fixedColumns are the byte ranges of the six fields of fixed MPS.
var fixedColumns = [...]struct{ from, to int }{{1, 3}, {4, 12}, {14, 22}, {24, 36}, {39, 47}, {49, 61}}

// sequenceColumn is where the card numbers of old files begin.
const sequenceColumn = 72

// splitFixed returns the non-empty fields of line as fixed MPS places them,
// where a name may hold spaces, or nil if line has text between the fields.
func splitFixed(line []byte) fields {
	if bytes.ContainsRune(line, '\t') {
		return nil
	}
	cut := func(from, to int) []byte {
		return bytes.Trim(line[min(from, len(line)):min(to, len(line))], " ")
	}
	var f fields
	end := 0
	for _, column := range fixedColumns {
		if len(cut(end, column.from)) > 0 {
			return nil
		}
		if field := cut(column.from, column.to); len(field) > 0 {
			f = append(f, field)
		}
		end = column.to
	}
	if len(cut(end, sequenceColumn)) > 0 || len(cut(sequenceColumn+8, len(line))) > 0 {
		return nil
	}
	return f
}

// keyword returns word in upper case, or "" if it is too long to be a keyword.
func keyword(word []byte) string {
	if len(word) > len("INDICATORS") {
		return ""
	}
	return string(bytes.ToUpper(word))
}

// parseNumber reads a decimal number, with Fortran's D exponent too.
func parseNumber(word []byte) (float64, error) {
	v, err := strconv.ParseFloat(string(word), 64)
	if err != nil {
		text := bytes.Replace(bytes.ToLower(word), []byte("d"), []byte("e"), 1)
		v, err = strconv.ParseFloat(string(text), 64)
	}
	// Go's hexadecimal and digit separators are no part of MPS.
	if (err != nil && !errors.Is(err, strconv.ErrRange)) || math.IsNaN(v) || bytes.ContainsAny(word, "xX_") {
		return 0, fmt.Errorf("%s is not a number", quote(word))
	}
	return saturate(v), nil
}

// saturate turns a magnitude of lp.Huge or more into infinity.
func saturate(v float64) float64 {
	if math.Abs(v) >= lp.Huge {
		return math.Copysign(math.Inf(1), v)
	}
	return v
}

const maxQuotedBytes = 32

// faultWords occur in the identifiers by which GPU and system faults are
// recognised in a task's output. The phrases that serve the same end cannot
// come from a model: only fixed MPS allows spaces, in 12 bytes at most.
var faultWords = regexp.MustCompile(`(?i)cuda|error|_err|status_|xid|nvrm|nvml|nccl|alloc|memory|enospc|erofs|edquot`)

// quote makes a word of the file fit for a message. A model must not be able to
// pass for a failing GPU, which would take a good one out of service.
func quote(word []byte) string {
	if faultWords.Match(word) {
		return "(text withheld)"
	}
	if len(word) > maxQuotedBytes {
		return strconv.QuoteToASCII(string(word[:maxQuotedBytes])) + "..."
	}
	return strconv.QuoteToASCII(string(word))
}
