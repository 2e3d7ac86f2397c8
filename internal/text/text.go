// Package text makes foreign text safe to show.
package text

import (
	"strings"
	"unicode"
)

// OneLine returns s as one line of at most limit printable characters.
func OneLine(s string, limit int) string {
	runes := []rune(strings.Join(strings.Fields(s), " "))
	if len(runes) > limit {
		runes = append(runes[:limit-1], '…')
	}
	for i, r := range runes {
		if !unicode.IsPrint(r) {
			runes[i] = unicode.ReplacementChar
		}
	}
	return string(runes)
}
