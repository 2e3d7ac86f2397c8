package scan

import (
	"bytes"
	"strings"
)

// apiPrefixes start the names of CUDA's functions, types and errors.
var apiPrefixes = []string{
	"cuda", "cuctx", "cudevice", "cuevent", "cugraph", "cuinit", "culaunch", "cumem", "cumodule", "curesult", "custream",
}

var leadInPunctuation = byteSet(` :=#()[]'"`)

// readCode reads the error's name or number from text that starts with one of
// apiPrefixes. It returns the finding, if any, with the length read and what else
// the line must show. It runs on every "cuda" in the output, so it does not allocate.
func (x *index) readCode(text []byte) (*Finding, int, func(match) bool) {
	if hasPrefix(text, "cudaerror") || hasPrefix(text, "cuda_error_") {
		name := leadingWord(text)
		if f := x.byName[string(name)]; f != nil {
			return f, len(name), match.reportsName
		}
	}
	start, failure := readLeadIn(text)
	if !failure {
		return nil, 0, nil
	}
	code, digits := leadingNumber(text[start:])
	if digits == 0 {
		return nil, 0, nil
	}
	// "cuda_worker failed with code 2" is about an exit status.
	if first := string(leadingWord(text)); first != "cuda" && !isAPICall(first) && !containsAny(first, "error", "exception") {
		return nil, 0, nil
	}
	return x.byCode[code], start + digits, match.endsNumber
}

// readLeadIn skips a CUDA word and the words that programs put between it and
// an error, as in "CUDA runtime error (" or "cuInit failed with code ". It
// reports whether they speak of a failure.
func readLeadIn(text []byte) (end int, failure bool) {
	first := leadingWord(text)
	end = len(first)
	failure = hasSuffix(first, "error") || hasSuffix(first, "exception") ||
		string(first) == "cudaerror_t" || string(first) == "curesult" || string(first) == "cuda_error_code"
	for {
		for end < len(text) && leadInPunctuation[text[end]] {
			end++
		}
		word := leadingWord(text[end:])
		switch string(word) {
		case "error", "err", "failure", "failed", "exception", "error_code", "errorcode":
			failure = true
		case "returned":
			failure = failure || len(first) > len("cuda")
		case "runtime", "driver", "api", "call", "kernel", "launch", "execution", "with", "code", "status", "number":
		default:
			return end, failure
		}
		end += len(word)
	}
}

// endsNumber tells an error's number from a quantity, such as "2.5", "100%" or
// "700 times".
func (m match) endsNumber() bool {
	after := []byte(m.after)
	if len(after) == 0 {
		return true
	}
	if after[0] != ' ' {
		fraction := len(after) > 1 && isDigit(after[1]) && strings.IndexByte(".,/-:", after[0]) >= 0
		return !fraction && after[0] != '%' && !isWordByte(after[0])
	}
	switch word := string(leadingWord(after[1:])); word {
	case "", "an", "at", "in", "on", "for", "from", "after", "when", "while", "was", "occurred", "encountered", "detected":
		return true
	default:
		return strings.HasSuffix(word, "ing")
	}
}

// reportsName reports whether an error's name is given as an outcome, rather
// than as part of a path, an expression or a list.
func (m match) reportsName() bool {
	// The name may be qualified, as in CUresult.CUDA_ERROR_UNKNOWN.
	lead := strings.TrimRight(m.before, " ")
	if hasAnySuffix(lead, ".", "::") {
		lead = strings.TrimRight(strings.TrimRightFunc(lead, isNameRune), " ")
	}
	next := strings.TrimLeft(m.after, ` '",`)
	switch {
	case hasAnySuffix(m.before, "_", "/"), hasAnyPrefix(m.after, "/", " = ", " == "),
		len(m.after) > 1 && m.after[0] == '.' && isLetter(m.after[1]),
		hasAnySuffix(lead, " ==", " !=", `["`, `['`):
		return false
	case hasAnyPrefix(next, "cudaerror", "cuda_error_"),
		hasAnySuffix(strings.TrimRight(lead, `'" `), ",") && hasAnyPrefix(lastWord(lead), "cudaerror", "cuda_error_"):
		return false
	}
	return lead == "" || hasAnySuffix(lead, ":", "->") || m.hasFailureWord() || blamesCUDA(lead) || namesOwnCode(m.after)
}

// namesOwnCode recognises the number in "CUDA_ERROR_ILLEGAL_ADDRESS (700)".
func namesOwnCode(after string) bool {
	after = strings.TrimPrefix(after, " ")
	return len(after) > 1 && after[0] == '(' && isDigit(after[1])
}

// blamesCUDA reports whether text attributes something to CUDA. A path, a device
// name such as cuda:0 or a logger's name does not.
func blamesCUDA(text string) bool {
	if containsAny(text, "gpuassert", "error [cuda]", "cuda: ", "cuda initialization", "cuda runtime (", "cuda driver (",
		".cu:", ".cu(", ".cuh:", "cudaerror", "cuda_error", "cudaassert", "cuda_check", "cuda_call") {
		return true
	}
	for rest := []byte(text); ; rest = rest[len("cuda"):] {
		i := bytes.Index(rest, []byte("cuda"))
		if i < 0 {
			return anyWord(text, isAPICall)
		}
		rest = rest[i:]
		if _, failure := readLeadIn(rest); failure {
			return true
		}
	}
}

func isAPICall(word string) bool {
	verb, ok := strings.CutPrefix(word, "cuda")
	if !ok {
		return hasAnyPrefix(word, apiPrefixes...)
	}
	return hasAnyPrefix(verb, "device", "event", "free", "func", "get", "graph", "host", "launch", "malloc", "mem",
		"peek", "set", "stream", "thread")
}
