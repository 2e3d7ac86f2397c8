package mps

import (
	"fmt"
	"math"

	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// The places of the rows that are not constraints.
const (
	objectiveRow = -1
	droppedRow   = -2
)

type row struct {
	rhs, span float64
	// place is the row's index in the model, objectiveRow or droppedRow.
	place int32
	// lastColumn is the number, from 1, of the last column with an entry here.
	lastColumn      int32
	kind            byte // N, E, L or G
	hasRHS, hasSpan bool
}

func (p *parser) parseRow(f fields) error {
	if len(f) > 2 && f[2][0] == '$' {
		f = f[:2]
	}
	if len(f) != 2 {
		return p.shapeError(f, "a type and a name")
	}
	kind := keyword(f[0])
	if kind != "N" && kind != "E" && kind != "L" && kind != "G" {
		return fmt.Errorf("row type %s is not N, E, L or G", quote(f[0]))
	}
	if p.rowNames.has(f[1]) {
		return fmt.Errorf("row %s is declared twice", quote(f[1]))
	}
	if len(p.rows) == p.limits.lines {
		return fmt.Errorf("more rows than the limit of %d", p.limits.lines)
	}

	p.rowNames.add(f[1])
	r := row{kind: kind[0]}
	switch {
	case kind != "N":
		r.place = p.constraints
		p.constraints++
	case !p.hasObjective && (p.objectiveName == "" || p.objectiveName == string(f[1])):
		r.place, p.hasObjective = objectiveRow, true
	case !p.hasObjective:
		r.place = droppedRow
		p.warn("N row %s is dropped because OBJNAME names another; HiGHS ignores OBJNAME", quote(f[1]))
	default:
		r.place = droppedRow
		p.warn("N row %s is not the objective and is dropped", quote(f[1]))
	}
	push(&p.rows, r)
	return nil
}

// entry is a row's name and a number, as COLUMNS, RHS and RANGES list them.
type entry struct {
	name  []byte
	row   *row
	value float64
}

// parseEntries returns the one or two entries in f, which last until its next call.
func (p *parser) parseEntries(f fields) ([]entry, error) {
	entries := p.entries[:0]
	for ; len(f) > 0; f = f[2:] {
		index, known := p.rowNames.find(f[0])
		switch {
		case !known && f[0][0] == '$' && len(entries) > 0:
			return entries, nil // the rest is a comment
		case len(entries) == 2:
			return nil, fmt.Errorf("unexpected %s after two rows and their values", quote(f[0]))
		case !known:
			return nil, fmt.Errorf("row %s is not declared in ROWS", quote(f[0]))
		case len(f) == 1:
			return nil, fmt.Errorf("row %s has no value", quote(f[0]))
		}
		value, err := parseNumber(f[1])
		if err != nil {
			return nil, err
		}
		entries = entries[:len(entries)+1]
		e := &entries[len(entries)-1]
		e.name, e.row, e.value = f[0], &p.rows[index], value
	}
	return entries, nil
}

// parseRowValues reads a line of RHS or RANGES, whose set name is optional.
func (p *parser) parseRowValues(f fields) error {
	if len(f) < 2 {
		return p.shapeError(f, "a set name, a row and a value")
	}
	set := f[0]
	entries, err := p.parseEntries(f[1:])
	if err != nil {
		if !p.rowNames.has(f[0]) && (p.rowNames.has(f[1]) || len(f)%2 == 1) {
			return err
		}
		if entries, err = p.parseEntries(f); err != nil {
			return err
		}
		set = nil
	}
	for _, e := range entries {
		if p.section == rhsSection && !e.row.allowsRHS(e.value) {
			return fmt.Errorf("the right-hand side of %c row %s cannot be %v", e.row.kind, quote(e.name), e.value)
		}
	}
	if !p.inFirstSet(set) {
		return nil
	}
	for _, e := range entries {
		p.setRowValue(e)
	}
	return nil
}

// allowsRHS allows an infinite value only where it lifts the row's bound.
func (r *row) allowsRHS(v float64) bool {
	return !math.IsInf(v, 0) || r.place == droppedRow || (r.kind == 'L' && v > 0) || (r.kind == 'G' && v < 0)
}

func (p *parser) setRowValue(e entry) {
	value, given := &e.row.rhs, &e.row.hasRHS
	if p.section == rangesSection {
		value, given = &e.row.span, &e.row.hasSpan
	}
	switch {
	case e.row.place == droppedRow, e.row.place == objectiveRow && p.section == rangesSection:
		p.warn("the %s value of N row %s is ignored; solvers differ on it", p.section, quote(e.name))
	case *given:
		p.warn("row %s has a second %s value; the first is kept, where some solvers keep the last", quote(e.name), p.section)
	default:
		*value, *given = e.value, true
	}
}

// inFirstSet reports whether a line belongs to the model. A file may offer
// several sets of right-hand sides, ranges or bounds, and the first one counts.
func (p *parser) inFirstSet(set []byte) bool {
	switch {
	case set == nil || p.set == string(set):
		return true
	case p.set == "":
		p.set = string(set)
		return true
	}
	p.warn("%s set %s is ignored because it is not the first; HiGHS merges the sets", p.section, quote(set))
	return false
}

func (p *parser) finishRows() error {
	if !p.hasObjective {
		if p.objectiveName != "" {
			return fmt.Errorf("OBJNAME names %s, which is not an N row", quote([]byte(p.objectiveName)))
		}
		p.warn("there is no N row, so the objective is zero")
	}
	p.model.Rows = lp.Bounds{Lower: make([]float64, 0, len(p.rows)), Upper: make([]float64, 0, len(p.rows))}
	names := p.rowNames.all()
	for k, r := range p.rows {
		switch {
		case r.place == objectiveRow && r.rhs != 0:
			p.model.Offset = -r.rhs
		case r.place >= 0 && r.hasSpan && math.IsInf(r.rhs, 0):
			return fmt.Errorf("row %s has a range but no finite right-hand side", quote([]byte(names[k])))
		case r.place >= 0:
			p.model.Rows.Append(r.bounds())
			names[r.place] = names[k]
		}
	}
	p.model.RowNames = names[:p.constraints]
	return nil
}

func (r *row) bounds() (lower, upper float64) {
	span := math.Abs(r.span)
	if !r.hasSpan && r.kind != 'E' {
		span = math.Inf(1)
	}
	if r.kind == 'L' || (r.kind == 'E' && r.span < 0) {
		return farSide(r.rhs, -span), r.rhs
	}
	return r.rhs, farSide(r.rhs, span)
}

// farSide returns the bound that lies span away from rhs.
func farSide(rhs, span float64) float64 {
	if math.IsInf(span, 0) {
		return span
	}
	return saturate(rhs + span)
}
