package mps

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// The quick ways to split a line and to read a number must agree with the plain ones.
func FuzzFields(f *testing.F) {
	for _, line := range []string{
		"", " x  r -1.5", "a\tb", "é ~!", "a\x7f", "a \x1f", "- . -. .5 5. 1.2.3 -0 0.1 +1 1e3", "999999999999999 .12345678901234 9007199254740993",
		strings.Repeat("ab ", 21), strings.Repeat("x", 63), strings.Repeat("x", 64),
	} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, text string) {
		line := []byte(text + "\nthe next line")[:len(text)]
		got, err := splitFree(nil, line)
		want, wantErr := splitBytewise(nil, line)
		if !slices.EqualFunc(got, want, slices.Equal) || (err == nil) != (wantErr == nil) {
			t.Fatalf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
		for _, word := range got {
			want, err := strconv.ParseFloat(string(word), 64)
			if v, ok := parsePlain(word); ok && (err != nil || math.Float64bits(v) != math.Float64bits(want)) {
				t.Errorf("%q is read as %v; want %v, %v", word, v, want, err)
			}
		}
	})
}

func TestNameTable(t *testing.T) {
	name := func(k int) []byte { return fmt.Appendf(nil, "%0*d", k%12, k) }
	table := newNameTable()
	const count = 20_000
	for k := range count {
		if table.has(name(k)) {
			t.Fatalf("%s is found before it is added", name(k))
		}
		table.add(slices.Clip(name(k)))
	}
	for k := range count {
		if number, found := table.find(name(k)); !found || int(number) != k || string(table.name(number)) != string(name(k)) {
			t.Fatalf("%s has number %d, %t", name(k), number, found)
		}
	}
}
