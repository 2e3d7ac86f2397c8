package term

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode"
)

const hostile = "a\x1b[2J\x1b]0;title\a\r\n\u009b31m\u202e\x7f\U000e0001b"

func TestNoControlCharacterGetsThrough(t *testing.T) {
	var out strings.Builder
	p := NewPrinter(&out, false)
	p.Line("%s", hostile)
	p.Heading(hostile)
	p.Table([]string{hostile}, [][]any{{hostile, Toned{Bad, hostile}}})
	p.Fields([][]any{{hostile, hostile}})
	if lines := strings.Count(out.String(), "\n"); lines != 6 {
		t.Errorf("printed %d lines, want 6:\n%s", lines, &out)
	}
	if err := p.JSON(hostile); err != nil {
		t.Fatal(err)
	}
	if i := strings.IndexFunc(out.String(), func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }); i >= 0 {
		t.Errorf("a control character got through at %d of %q", i, &out)
	}
}

func TestJSONKeepsTheValue(t *testing.T) {
	var out strings.Builder
	if err := NewPrinter(&out, false).JSON(hostile); err != nil {
		t.Fatal(err)
	}
	var got string
	if err := json.Unmarshal([]byte(out.String()), &got); err != nil || got != hostile {
		t.Errorf("read back %q, %v", got, err)
	}
}

func TestColumnsLineUpWithColourAndWideText(t *testing.T) {
	var out strings.Builder
	p := &Printer{w: &out, color: true}
	p.Table([]string{"Job", "Status", "Why"}, [][]any{{"模型", Toned{Bad, "out"}, ""}, {"a", "in", 3}})
	want := "Job   Status  Why\n模型  \x1b[31mout\x1b[0m\na     in      3\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}
