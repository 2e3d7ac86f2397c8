package mps

import (
	"errors"
	"fmt"
	"math"
)

// boundType says what a line of BOUNDS sets.
type boundType struct {
	setsLower, setsUpper bool
	// takesValue means that the line's value replaces lower and upper.
	takesValue   bool
	lower, upper float64
	integer      bool
}

var boundTypes = map[string]boundType{
	"LO": {setsLower: true, takesValue: true},
	"UP": {setsUpper: true, takesValue: true},
	"FX": {setsLower: true, setsUpper: true, takesValue: true},
	"FR": {setsLower: true, setsUpper: true, lower: math.Inf(-1), upper: math.Inf(1)},
	"MI": {setsLower: true, lower: math.Inf(-1)},
	"PL": {setsUpper: true, upper: math.Inf(1)},
	"BV": {setsLower: true, setsUpper: true, upper: 1, integer: true},
	"LI": {setsLower: true, takesValue: true, integer: true},
	"UI": {setsUpper: true, takesValue: true, integer: true},
}

func (p *parser) parseBound(f fields) error {
	if len(f) > 4 && f[4][0] == '$' {
		f = f[:4]
	}
	if len(f) < 2 || len(f) > 4 {
		return p.shapeError(f, "a type, a set name, a column and a value")
	}
	kind := keyword(f[0])
	bound, known := boundTypes[kind]
	switch {
	case kind == "SC" || kind == "SI":
		return errors.New("the model has semi-continuous variables, and only linear programs are supported")
	case !known:
		return fmt.Errorf("bound type %s is not LO, UP, FX, FR, MI, PL, BV, LI or UI", quote(f[0]))
	case bound.integer && !p.options.Relax:
		return errInteger
	}

	var set []byte
	if f = f[1:]; p.startsWithSet(f, bound) {
		set, f = f[0], f[1:]
	}
	j, known := p.columnNames.find(f[0])
	if !known {
		return fmt.Errorf("column %s is not declared in COLUMNS", quote(f[0]))
	}
	if bound.takesValue && len(f) == 1 {
		return fmt.Errorf("the %s bound of column %s has no value", kind, quote(f[0]))
	}
	if len(f) == 2 {
		value, err := parseNumber(f[1])
		if err != nil {
			return err
		}
		if bound.takesValue {
			bound.lower, bound.upper = value, value
		}
		if (bound.setsLower && math.IsInf(bound.lower, 1)) || (bound.setsUpper && math.IsInf(bound.upper, -1)) {
			return fmt.Errorf("the %s bound of column %s cannot be %v", kind, quote(f[0]), value)
		}
	}
	if p.inFirstSet(set) {
		p.setBound(j, bound)
	}
	return nil
}

// startsWithSet reports whether the fields after a bound's type begin with the
// optional set name. Two fields are either set and column, or column and value.
func (p *parser) startsWithSet(f fields, bound boundType) bool {
	if len(f) != 2 {
		return len(f) == 3
	}
	firstIsColumn, secondIsColumn := p.columnNames.has(f[0]), p.columnNames.has(f[1])
	if bound.takesValue {
		return secondIsColumn && !firstIsColumn
	}
	return secondIsColumn || !firstIsColumn
}

func (p *parser) setBound(j int32, bound boundType) {
	c := &p.columns[j]
	if (bound.setsLower && c.hasLower) || (bound.setsUpper && c.hasUpper) {
		p.warn("column %s is bounded twice on one side; the first is kept, where some solvers keep the last",
			quote(p.columnNames.name(j)))
		return
	}
	if bound.setsLower {
		p.model.Columns.Lower[j], c.hasLower = bound.lower, true
	}
	if bound.setsUpper {
		p.model.Columns.Upper[j], c.hasUpper = bound.upper, true
	}
}
