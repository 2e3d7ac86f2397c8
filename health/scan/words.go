package scan

import (
	"slices"
	"strings"
)

// The helpers here work on folded text, so letters are lower case.

var wordBytes = byteSet("abcdefghijklmnopqrstuvwxyz0123456789_")

func byteSet(members string) (set [256]bool) {
	for _, c := range []byte(members) {
		set[c] = true
	}
	return set
}

func fold(text string) string { return strings.ToLower(text) }

func isLetter(c byte) bool   { return c >= 'a' && c <= 'z' }
func isDigit(c byte) bool    { return c >= '0' && c <= '9' }
func isWordByte(c byte) bool { return wordBytes[c] }
func isWordRune(r rune) bool { return r < 0x80 && isWordByte(byte(r)) }

// isNameRune accepts the characters of a qualified name, such as a.b or a::b.
func isNameRune(r rune) bool { return isWordRune(r) || r == '.' || r == ':' }

func isNumber(word string) bool {
	return word != "" && strings.Trim(word, "0123456789") == ""
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}

func hasSuffix(text []byte, suffix string) bool {
	return len(text) >= len(suffix) && string(text[len(text)-len(suffix):]) == suffix
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(text, p) })
}

func hasAnySuffix(text string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(s string) bool { return strings.HasSuffix(text, s) })
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(p string) bool { return strings.Contains(text, p) })
}

// containsWords is containsAny for parts that must start a word.
func containsWords(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(p string) bool {
		i := strings.LastIndex(text, p)
		return i == 0 || i > 0 && !isWordByte(text[i-1])
	})
}

func anyWord(text string, test func(string) bool) bool {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !isWordRune(r) }) {
		if test(word) {
			return true
		}
	}
	return false
}

// afterLast returns what follows the last separator, or all of text.
func afterLast(text, separator string) string {
	if i := strings.LastIndex(text, separator); i >= 0 {
		return text[i+len(separator):]
	}
	return text
}

// leadingWord returns the word that text starts with, if any.
func leadingWord(text []byte) []byte {
	for i, c := range text {
		if !isWordByte(c) {
			return text[:i]
		}
	}
	return text
}

// lastWord returns the last word in text, whatever follows it.
func lastWord(text string) string {
	text = strings.TrimRightFunc(text, func(r rune) bool { return !isWordRune(r) })
	return text[len(strings.TrimRightFunc(text, isWordRune)):]
}

// leadingNumber returns the number that text starts with, and its length. One
// too long to be a CUDA error or an Xid counts as none.
func leadingNumber(text []byte) (n, digits int) {
	const maxDigits = 4
	for ; digits < len(text) && isDigit(text[digits]); digits++ {
		if digits == maxDigits {
			return 0, 0
		}
		n = n*10 + int(text[digits]-'0')
	}
	return n, digits
}
