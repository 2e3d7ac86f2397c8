package mps

import (
	"errors"
	"fmt"
	"strings"

	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

type section string

const (
	preamble       section = ""
	nameSection    section = "NAME"
	senseSection   section = "OBJSENSE"
	objNameSection section = "OBJNAME"
	rowsSection    section = "ROWS"
	columnsSection section = "COLUMNS"
	rhsSection     section = "RHS"
	rangesSection  section = "RANGES"
	boundsSection  section = "BOUNDS"
	endSection     section = "ENDATA"
)

// unsupported maps the sections that make a model more than an LP to what they hold.
var unsupported = map[string]string{
	"QUADOBJ": "a quadratic objective", "QMATRIX": "a quadratic objective",
	"QSECTION": "quadratic terms", "QCMATRIX": "quadratic constraints", "CSECTION": "conic constraints",
	"SOS": "special ordered sets", "SETS": "special ordered sets", "INDICATORS": "indicator constraints",
	"GENCONS": "general constraints", "PWLOBJ": "a piecewise-linear objective",
}

const warningsOfAKind = 3

// parser builds a model from lines. Each section's handler changes nothing
// until its line has proved valid, so that a line can be tried in both formats.
type parser struct {
	options Options
	limits  limits
	model   lp.Model

	line    int
	filler  int64
	words   fields
	entries [2]entry
	section section
	seen    map[section]bool
	// fixed is set once a line has made sense only in fixed columns.
	fixed    bool
	warnings map[string]int

	objectiveName string
	hasObjective  bool
	rows          []row
	constraints   int32
	rowNames      *nameTable
	columns       []column
	columnNames   *nameTable
	inMarkers     bool
	// set is the name of the section's first set, once it has one.
	set string
}

func newParser(options Options, l limits) *parser {
	return &parser{
		options: options, limits: l,
		seen: map[section]bool{}, warnings: map[string]int{},
		rowNames: newNameTable(), columnNames: newNameTable(),
	}
}

func (p *parser) parseLine(line []byte) error {
	if len(line) > 0 && line[0] == '*' {
		return p.skip(line)
	}
	words, err := splitFree(p.words[:0], line)
	p.words = words
	switch {
	case p.section == endSection:
		return p.parseTrailer(line, words)
	case err != nil:
		return err
	case len(words) == 0:
		return p.skip(line)
	case p.isHeader(line, words):
		return p.parseHeader(words)
	}
	if err := p.parseEitherFormat(line, words); err != nil {
		if string(words[0]) == "*" {
			return p.skip(line) // an indented comment
		}
		return err
	}
	p.filler = 0
	return nil
}

// skip passes over a line that adds nothing. The limit turns a compressed file
// of endless blank lines away long before the size limit would.
func (p *parser) skip(line []byte) error {
	if p.filler += int64(len(line)) + 1; p.filler > p.limits.filler {
		return fmt.Errorf("comments and blank lines run on past the limit of %d bytes", p.limits.filler)
	}
	return nil
}

// parseTrailer looks at what follows ENDATA, where some files keep their
// quadratic part.
func (p *parser) parseTrailer(line []byte, words fields) error {
	if len(words) > 0 {
		if err := refuseUnsupported(keyword(words[0])); err != nil {
			return err
		}
		p.warn("text after ENDATA is ignored")
	}
	return p.skip(line)
}

// parseEitherFormat reads a data line in the format that the file has shown so
// far, and failing that in the other. They differ only if a name holds a space.
func (p *parser) parseEitherFormat(line []byte, words fields) error {
	if p.fixed {
		f := splitFixed(line)
		if len(f) == 0 {
			return p.parseData(words)
		}
		if err := p.parseData(f); err != nil && p.parseData(words) != nil {
			return err
		}
		return nil
	}
	err := p.parseData(words)
	if err != nil {
		if f := splitFixed(line); len(f) > 0 && p.parseData(f) == nil {
			p.fixed = true
			p.warn("reading fixed columns, where names may hold spaces; some solvers need an option for that")
			return nil
		}
	}
	return err
}

func (p *parser) parseData(f fields) error {
	switch p.section {
	case senseSection:
		return p.parseSense(f)
	case objNameSection:
		return p.parseObjectiveName(f)
	case rowsSection:
		return p.parseRow(f)
	case columnsSection:
		return p.parseColumn(f)
	case rhsSection, rangesSection:
		return p.parseRowValues(f)
	case boundsSection:
		return p.parseBound(f)
	default:
		return fmt.Errorf("expected an MPS section such as NAME or ROWS, found %s", quote(f[0]))
	}
}

// isHeader tells a section's header from data. Indentation alone cannot: free
// MPS may start data in the first column, and a set is often named RHS.
func (p *parser) isHeader(line []byte, words fields) bool {
	if len(words[0]) < len(rhsSection) || (len(words) > 2 && line[0] <= ' ' && p.section != preamble && p.section != rowsSection) {
		return false
	}
	name := keyword(words[0])
	switch section(name) {
	case nameSection:
		return !p.seen[nameSection] && !p.seen[rowsSection]
	case senseSection, objNameSection:
		return len(words) <= 2
	case rowsSection, columnsSection, rhsSection, rangesSection, boundsSection, endSection:
		return len(words) == 1
	default:
		_, known := unsupported[name]
		return known && (len(words) <= 2 || name == "CSECTION")
	}
}

func (p *parser) parseHeader(words fields) error {
	name := keyword(words[0])
	if err := refuseUnsupported(name); err != nil {
		return err
	}
	next := section(strings.Clone(name))
	switch {
	case p.seen[next]:
		return fmt.Errorf("a second %s section", next)
	case next == objNameSection && p.seen[rowsSection]:
		return errors.New("OBJNAME must come before ROWS")
	case !p.seen[rowsSection] && (next == columnsSection || next == endSection):
		return fmt.Errorf("%s before any ROWS section", next)
	case !p.seen[columnsSection] && next == boundsSection:
		return errors.New("BOUNDS before any COLUMNS section")
	}
	p.section, p.seen[next], p.set = next, true, ""
	if next == nameSection || len(words) == 1 {
		return nil
	}
	if next == senseSection && keyword(words[1]) == "MAXIMIZE" {
		p.warn("maximising; HiGHS ignores MAXIMIZE on the same line as OBJSENSE")
	}
	return p.parseData(words[1:])
}

func refuseUnsupported(name string) error {
	if what, ok := unsupported[name]; ok {
		return fmt.Errorf("section %s holds %s, and only linear programs are supported", name, what)
	}
	return nil
}

func (p *parser) parseSense(f fields) error {
	if len(f) == 1 {
		switch keyword(f[0]) {
		case "MAX", "MAXIMIZE", "MAXIMISE":
			p.model.Maximize = true
			return nil
		case "MIN", "MINIMIZE", "MINIMISE":
			p.model.Maximize = false
			return nil
		}
	}
	return fmt.Errorf("OBJSENSE must be MIN or MAX alone, found %s", quote(f[0]))
}

func (p *parser) parseObjectiveName(f fields) error {
	if len(f) != 1 || p.objectiveName != "" {
		return errors.New("OBJNAME takes one row name")
	}
	p.objectiveName = string(f[0])
	return nil
}

// shapeError explains a line that has the wrong number of fields.
func (p *parser) shapeError(f fields, want string) error {
	if len(f) == 1 {
		return fmt.Errorf("%s is neither a known section nor a whole %s line (%s)", quote(f[0]), p.section, want)
	}
	return fmt.Errorf("a %s line has %s, but this one has %d fields", p.section, want, len(f))
}

// warn reports something about the current line, or about the whole file once
// it has been read. Warnings with the same format are of one kind.
func (p *parser) warn(format string, args ...any) {
	p.warnings[format]++
	count := p.warnings[format]
	if p.options.Warn == nil || count > warningsOfAKind {
		return
	}
	message := fmt.Sprintf(format, args...)
	if p.line > 0 {
		message = fmt.Sprintf("line %d: %s", p.line, message)
	}
	if count == warningsOfAKind {
		message += " (further cases are not listed)"
	}
	p.options.Warn(message)
}

func (p *parser) finish() (*lp.Model, error) {
	switch {
	case p.section == preamble:
		return nil, errors.New("the file holds no model")
	case p.section != endSection:
		return nil, fmt.Errorf("line %d: the file ends in %s without ENDATA, so it is truncated", p.line, p.section)
	}
	p.line = 0
	if err := p.finishRows(); err != nil {
		return nil, err
	}
	p.finishColumns()
	model := p.model // a copy, so that the parser's tables can be collected
	return &model, nil
}
