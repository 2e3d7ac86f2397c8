package scan

import "encoding/binary"

const (
	esc = 0x1b
	// notText stands for any control character, so that rules can tell where binary
	// output ends.
	notText = "\x01"
)

// folded maps letters to lower case. The bytes that end a run of text map to 0.
var folded = func() (table [256]byte) {
	for i := range table {
		switch c := byte(i); {
		case c == '\n' || c == '\r' || c == esc:
		case c == '\t':
			table[i] = ' '
		case c < ' ':
			table[i] = notText[0]
		case c >= 'A' && c <= 'Z':
			table[i] = c - 'A' + 'a'
		default:
			table[i] = c
		}
	}
	return table
}()

// foldText copies src to dst up to the first line end or escape sequence, and
// returns how many bytes that was.
func foldText(dst, src []byte) int {
	src = src[:min(len(src), len(dst))]
	for i := 0; i < len(src); {
		for ; i+8 <= len(src); i += 8 {
			word, printable := foldEight(binary.LittleEndian.Uint64(src[i:]))
			if !printable {
				break
			}
			binary.LittleEndian.PutUint64(dst[i:], word)
		}
		// One control character suggests more, as in binary output.
		for end := min(i+64, len(src)); i < end; i++ {
			if dst[i] = folded[src[i]]; dst[i] == 0 {
				return i
			}
		}
	}
	return len(src)
}

// foldEight folds eight bytes at once, unless one is a control character. Adding
// 0x80-c to a 7-bit byte sets its top bit just when the byte is at least c.
func foldEight(word uint64) (lower uint64, printable bool) {
	const each, top = 0x0101010101010101, 0x8080808080808080
	ascii := word &^ top
	upper := (ascii + each*(0x80-'A')) &^ (ascii + each*(0x80-'Z'-1)) &^ word & top
	return word | upper>>2, (ascii+each*(0x80-' ')|word)&top == top
}

// escapeState is the position in a terminal escape sequence, which may span writes.
type escapeState uint8

const (
	noEscape escapeState = iota
	afterEscape
	inSequence // after "ESC [" (colours, cursor) or "ESC (" (character set)
)

// skip returns what follows the sequence in p. A byte that cannot be part of one
// ends it and is kept, so a stray ESC in binary output hides nothing.
func (e *escapeState) skip(p []byte) []byte {
	for i, c := range p {
		switch {
		case *e == afterEscape && (c == '[' || c == '('):
			*e = inSequence
		case *e == inSequence && c >= ' ' && c <= '?': // a parameter
		case *e == inSequence && c >= '@' && c <= '~': // the final byte
			*e = noEscape
			return p[i+1:]
		default:
			*e = noEscape
			return p[i:]
		}
	}
	return nil
}
