package mps

import (
	"errors"
	"fmt"
	"math"

	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

type column struct {
	// marked is set for a column between INTORG and INTEND markers.
	marked             bool
	hasLower, hasUpper bool
}

var errInteger = errors.New("the model has integer variables; use -relax to solve its linear relaxation")

func (p *parser) parseColumn(f fields) error {
	if len(f) == 3 && f[1][0] == '\'' && keyword(f[1]) == "'MARKER'" {
		return p.parseMarker(f[2])
	}
	if len(f) < 2 {
		return p.shapeError(f, "a column, a row and a value")
	}
	entries, err := p.parseEntries(f[1:])
	if err != nil {
		return err
	}
	m := &p.model
	number := int32(len(p.columns))
	isNew := number == 0 || string(p.columnNames.name(number-1)) != string(f[0])
	if isNew {
		number++
	}
	if err := p.checkEntries(entries, number); err != nil {
		return err
	}
	if isNew {
		if err := p.addColumn(f[0]); err != nil {
			return err
		}
	}
	for _, e := range entries {
		e.row.lastColumn = number
		if e.row.place == objectiveRow {
			m.Cost[number-1] = e.value
		} else if e.row.place >= 0 && e.value != 0 {
			push(&m.A.Index, e.row.place)
			push(&m.A.Value, e.value)
		}
	}
	return nil
}

func (p *parser) checkEntries(entries []entry, columnNumber int32) error {
	nonzeros := len(p.model.A.Value)
	for k, e := range entries {
		if math.IsInf(e.value, 0) {
			return fmt.Errorf("the coefficient in row %s must have a magnitude below %g", quote(e.name), lp.Huge)
		}
		if e.row.lastColumn == columnNumber || (k > 0 && e.row == entries[0].row) {
			return fmt.Errorf("the column has a second coefficient in row %s", quote(e.name))
		}
		if e.row.place >= 0 && e.value != 0 {
			nonzeros++
		}
	}
	if nonzeros > p.limits.nonzeros {
		return fmt.Errorf("more nonzeros than the limit of %d", p.limits.nonzeros)
	}
	return nil
}

func (p *parser) addColumn(word []byte) error {
	switch {
	case p.columnNames.has(word):
		return fmt.Errorf("column %s appears again after other columns; its lines must be together", quote(word))
	case p.inMarkers && !p.options.Relax:
		return errInteger
	case len(p.columns) == p.limits.lines:
		return fmt.Errorf("more columns than the limit of %d", p.limits.lines)
	}
	m := &p.model
	p.columnNames.add(word)
	push(&p.columns, column{marked: p.inMarkers})
	push(&m.Cost, 0)
	push(&m.Columns.Lower, 0)
	push(&m.Columns.Upper, math.Inf(1))
	push(&m.A.Start, int32(len(m.A.Value)))
	return nil
}

func (p *parser) parseMarker(word []byte) error {
	marker := keyword(word)
	if marker != "'INTORG'" && marker != "'INTEND'" {
		return fmt.Errorf("marker %s is not 'INTORG' or 'INTEND'", quote(word))
	}
	p.inMarkers = marker == "'INTORG'"
	return nil
}

func (p *parser) finishColumns() {
	m := &p.model
	m.A.Start = append(m.A.Start, int32(len(m.A.Value)))
	m.ColumnNames = p.columnNames.all()
	binary := 0
	for j, c := range p.columns {
		if c.marked && !c.hasLower && !c.hasUpper {
			m.Columns.Upper[j] = 1
			binary++
		}
		if !c.hasLower && m.Columns.Upper[j] < 0 {
			p.warn("column %s has a negative upper bound and keeps its lower bound of 0, where some solvers drop it; "+
				"add an MI bound if it should have none", quote([]byte(m.ColumnNames[j])))
		}
	}
	if binary > 0 {
		p.warn("integer columns with no bounds (%d) are taken to lie in [0, 1]; some solvers set no upper bound", binary)
	}
}
