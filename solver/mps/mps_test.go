package mps

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nomad-cuda/nomad-cuda/solver/lp"
)

// describe writes a model on one line: the objective, then each row with its
// bounds, then each column with its cost, bounds and entries.
func describe(m *lp.Model) string {
	parts := []string{fmt.Sprint(map[bool]string{false: "min ", true: "max "}[m.Maximize], m.Offset)}
	for i, name := range m.RowNames {
		parts = append(parts, fmt.Sprintf("%s [%v,%v]", name, m.Rows.Lower[i], m.Rows.Upper[i]))
	}
	for j, name := range m.ColumnNames {
		part := fmt.Appendf(nil, "%s %v [%v,%v]", name, m.Cost[j], m.Columns.Lower[j], m.Columns.Upper[j])
		index, value := m.A.Line(j)
		for k, i := range index {
			part = fmt.Appendf(part, " %s=%v", m.RowNames[i], value[k])
		}
		parts = append(parts, string(part))
	}
	return strings.Join(parts, "; ")
}

// lines lets a test write a file on one line.
func lines(text string) string { return strings.ReplaceAll(text, "/", "\n") }

// head declares one row and one column, and is still inside COLUMNS.
const head = "NAME t/ROWS/ N c/ G r/COLUMNS/ x c 1 r 2/"

const fixedFile = `NAME          TWO WORDS
ROWS
 N  COST
 L  ROW 1
 G  ROW 2                                                               00000040
COLUMNS
    COL 1     COST               1.5   ROW 1               1.
    COL 1     ROW 2               .5   $ a note
RHS
    RHS 1     ROW 1                4
              ROW 2                1
RANGES
              ROW 1                3
BOUNDS
 UP BND 1     COL 1                9
 MI           COL 1
ENDATA
`

var readable = []struct{ name, file, want, warning string }{
	{"plain", head + "RHS/ b r 3/ENDATA", "min 0; r [3,+Inf]; x 1 [0,+Inf] r=2", ""},
	{"fixed", fixedFile, "min 0; ROW 1 [1,4]; ROW 2 [1,+Inf]; COL 1 1.5 [-Inf,9] ROW 1=1 ROW 2=0.5", "line 4: reading fixed columns"},
	{"unindented", "ROWS/N c/E RHS/COLUMNS/NAME RHS 1/RHS/RHS RHS 3/ENDATA", "min 0; RHS [3,3]; NAME 0 [0,+Inf] RHS=1", ""},
	{"lower case", "name/objsense/ max/rows/ n c/ l r/columns/ x r 1/bounds/ fr b x/endata", "max 0; r [-Inf,0]; x 0 [-Inf,+Inf] r=1", ""},
	{"names keep their case", head + " X r 1/ENDATA", "r=2; X 0 [0,+Inf] r=1", ""},
	{"comments", "* a/" + head + "//  * b c/ y r 1 $ d/RHS/ b r 1 $ e/BOUNDS/ UP b y 1 $ f/ENDATA/* g", "y 0 [0,1] r=1", ""},
	{"no columns", "ROWS/ N c/ENDATA", "min 0", ""},
	{"zero entry", head + " y r 0/ENDATA", "r=2; y 0 [0,+Inf]", ""},
	{"numbers", head + " y c +1.5D2 r -.5e-1/ z c 1d-1 r 1e-30/ENDATA", "y 150 [0,+Inf] r=-0.05; z 0.1 [0,+Inf] r=1e-30", ""},
	{"infinities", head + "RHS/ b r -1e20/BOUNDS/ LO b x -Infinity/ UP b x 1e999/ENDATA", "r [-Inf,+Inf]; x 1 [-Inf,+Inf] r=2", ""},
	{"offset", head + "RHS/ b c 7/ENDATA", "min -7; r [0,+Inf]; x 1 [0,+Inf] r=2", ""},
	{"no set names", head + "RHS/ r 3 c 1/RANGES/ r 2/BOUNDS/ UP x 4/ MI x/ENDATA", "min -1; r [3,5]; x 1 [-Inf,4] r=2", ""},
	{"ranges", "ROWS/ N c/ E a/ E b/ G g/ L l/ E i/RHS/ s a 5 b 5/ s g 5 l 5/RANGES/ s a 2 b -2/ s g -2 l -2/ s i -1e30/ENDATA",
		"a [5,7]; b [3,5]; g [5,7]; l [3,5]; i [-Inf,0]", ""},
	{"fixed bound", head + "BOUNDS/ FX b x -3/ENDATA", "[-3,-3] r=2", ""},
	{"MI keeps the upper bound", head + "BOUNDS/ UP b x -3/ MI b x/ENDATA", "[-Inf,-3] r=2", ""},
	{"PL keeps the lower bound", head + "BOUNDS/ LO b x -3/ PL b x 0/ENDATA", "[-3,+Inf] r=2", ""},
	{"integer bounds", head + " y r 1/BOUNDS/ BV b x/ LI b y 2/ UI b y 5/ENDATA", "[0,1] r=2; y 0 [2,5] r=1", ""},
	{"sense on its line", "OBJSENSE MAX/ROWS/ N c/ENDATA", "max 0", ""},
	{"sense on the next", "OBJSENSE/MAXIMIZE/ROWS/ N c/ENDATA", "max 0", ""},

	{"MAXIMIZE on its line", "OBJSENSE MAXIMIZE/ROWS/ N c/ENDATA", "max 0", "line 1: maximising"},
	{"negative upper bound", head + "BOUNDS/ UP b x -1/ENDATA", "[0,-1] r=2", `"x" has a negative upper bound`},
	{"repeated bound", head + "BOUNDS/ UP b x 1/ UP b x 2/ENDATA", "[0,1] r=2", "line 9: column \"x\" is bounded twice"},
	{"repeated RHS", head + "RHS/ b r 1 r 2/ENDATA", "r [1,+Inf]; x 1 [0,+Inf] r=2", "second RHS value"},
	{"second set", head + "RHS/ a r 1/ b c 2/ENDATA", "min 0; r [1,+Inf]; x 1 [0,+Inf] r=2", `set "b" is ignored`},
	{"second N row", "ROWS/ N c/ N d/COLUMNS/ x d 5 c 1/RHS/ b d 3/ENDATA", "min 0; x 1 [0,+Inf]", `RHS value of N row "d" is ignored`},
	{"OBJNAME", "OBJNAME/ d/ROWS/ N c/ N d/COLUMNS/ x d 5 c 1/ENDATA", "min 0; x 5 [0,+Inf]", "HiGHS ignores OBJNAME"},
	{"no objective", "ROWS/ G r/ENDATA", "min 0; r [0,+Inf]", "no N row"},
	{"markers", head + " m 'MARKER' 'INTORG'/ y r 1/ z r 1/ m 'MARKER' 'INTEND'/ w r 1/BOUNDS/ LO b z 2/ENDATA",
		"y 0 [0,1] r=1; z 0 [2,+Inf] r=1; w 0 [0,+Inf] r=1", "no bounds (1)"},
	{"trailer", head + "ENDATA/bye", "r=2", "after ENDATA"},
}

func TestReads(t *testing.T) {
	for _, c := range readable {
		var warnings strings.Builder
		warn := func(message string) { warnings.WriteString(message + "\n") }
		m, err := Read(t.Context(), strings.NewReader(lines(c.file)), Options{Relax: true, Warn: warn})
		if err != nil {
			t.Errorf("%s: %v", c.name, err)
			continue
		}
		if got := describe(m); !strings.HasSuffix(got, c.want) {
			t.Errorf("%s:\ngot  %s\nwant %s", c.name, got, c.want)
		}
		if got := warnings.String(); !strings.Contains(got, c.warning) || (c.warning == "" && got != "") {
			t.Errorf("%s: got warnings %q, want %q", c.name, got, c.warning)
		}
	}
}

var refused = map[string]string{
	"":                                       "holds no model",
	"Minimize/ obj: x":                       `line 1: expected an MPS section such as NAME or ROWS, found "Minimize"`,
	"\x7fELF":                                "line 1: control character 0x7f",
	"PK\x03\x04":                             "use gzip, bzip2 or zstd",
	"COLUMNS":                                "line 1: COLUMNS before any ROWS",
	"OBJSENSE/ UP":                           "line 2: OBJSENSE must be MIN or MAX",
	"OBJNAME d/ROWS/ N c/ENDATA":             `OBJNAME names "d"`,
	"ROWS/ Q r":                              `line 2: row type "Q"`,
	"ROWS/ G r/ L r":                         `line 3: row "r" is declared twice`,
	head:                                     "line 6: the file ends in COLUMNS without ENDATA",
	head + "ROWS":                            "line 7: a second ROWS",
	head + "BONDS":                           `line 7: "BONDS" is neither a known section`,
	head + " y q 1":                          `line 7: row "q" is not declared`,
	head + " y r":                            `line 7: row "r" has no value`,
	head + " y r 1 c 1 r 1":                  `line 7: unexpected "r"`,
	head + " y r 1,5":                        `line 7: "1,5" is not a number`,
	head + " y r NaN":                        `line 7: "NaN" is not a number`,
	head + " y r 0x1p2":                      `line 7: "0x1p2" is not a number`,
	head + " y r 1e20":                       `line 7: the coefficient in row "r" must have a magnitude below`,
	head + " x r 1":                          `line 7: the column has a second coefficient in row "r"`,
	head + " y r 1/ x r 1":                   `line 8: column "x" appears again`,
	head + "RHS/ b q 1":                      `line 8: row "q" is not declared`,
	head + "RHS/ q 1":                        `line 8: row "q" is not declared`,
	head + "RHS/ b r":                        `line 8: row "r" has no value`,
	head + "RHS/ b r 1e30":                   `line 8: the right-hand side of G row "r" cannot be +Inf`,
	head + "RHS/ r -1e30/RANGES/ r 1/ENDATA": "has a range but no finite",
	head + "BOUNDS/ XX b x 1":                `line 8: bound type "XX"`,
	head + "BOUNDS/ UP b y 1":                `line 8: column "y" is not declared`,
	head + "BOUNDS/ UP b x":                  `line 8: the UP bound of column "x" has no value`,
	head + "BOUNDS/ LO b x inf":              "line 8: the LO bound of column \"x\" cannot be +Inf",
	head + "BOUNDS/ SC b x 1":                "line 8: the model has semi-continuous",
	head + "BOUNDS/ BV b x":                  "line 8: the model has integer variables; use -relax",
	head + " m 'MARKER' 'INTORG'/ y r 1":     "line 8: the model has integer variables; use -relax",
	head + "QUADOBJ":                         "line 7: section QUADOBJ holds a quadratic objective",
	head + "QCMATRIX r":                      "line 7: section QCMATRIX",
	head + "ENDATA/NAME t/QSECTION c":        "line 9: section QSECTION",

	// A file's text reaches a message only in harmless form.
	head + " y CUDA_ERROR_ILLEGAL_ADDRESS 1":       "row (text withheld) is",
	head + " y r cudaErrorLaunchFailure":           "(text withheld) is not a number",
	head + " y \u009b2J\u202e 1":                   `row "\u009b2J\u202e" is`,
	head + " y " + strings.Repeat("a", 999) + " 1": `row "` + strings.Repeat("a", 32) + `"... is`,
}

func TestRefuses(t *testing.T) {
	for file, want := range refused {
		if _, err := Read(t.Context(), strings.NewReader(lines(file)), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q:\ngot  %v\nwant %s", file, err, want)
		}
	}
}

func TestWarningsAreCapped(t *testing.T) {
	var warnings []string
	file := lines(head + "BOUNDS/" + strings.Repeat(" UP b x 1/", 100) + "ENDATA")
	_, err := Read(t.Context(), strings.NewReader(file), Options{Warn: func(m string) { warnings = append(warnings, m) }})
	if err != nil || len(warnings) != warningsOfAKind || !strings.HasSuffix(warnings[warningsOfAKind-1], "not listed)") {
		t.Errorf("got %q, %v", warnings, err)
	}
}

func FuzzRead(f *testing.F) {
	for _, c := range readable {
		f.Add([]byte(lines(c.file)))
	}
	for file := range refused {
		f.Add([]byte(lines(file)))
	}
	for _, file := range compressedFiles(f) {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		printable := func(message string) {
			if len(message) > 300 || strings.ContainsFunc(message, func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Errorf("unfit to print: %q", message)
			}
		}
		small := limits{bytes: 1 << 20, filler: 1 << 10, lines: 100, nonzeros: 1000}
		m, err := read(t.Context(), strings.NewReader(string(file)), Options{Relax: len(file)%2 == 0, Warn: printable}, small)
		if err != nil {
			printable(err.Error())
		} else if err := m.Validate(); err != nil {
			t.Errorf("read an invalid model: %v", err)
		}
	})
}
