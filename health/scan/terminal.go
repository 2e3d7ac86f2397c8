package scan

const esc = 0x1b

// folded maps letters to lower case and control characters to spaces. The bytes
// that end a run of text map to 0.
var folded = func() (table [256]byte) {
	for i := range table {
		switch c := byte(i); {
		case c == '\n' || c == '\r' || c == esc:
		case c < ' ':
			table[i] = ' '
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
	dst = dst[:len(src)]
	for i, c := range src {
		if c = folded[c]; c == 0 {
			return i
		}
		dst[i] = c
	}
	return len(src)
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
