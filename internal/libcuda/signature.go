package libcuda

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"unsafe"
)

// signature is a kernel's parameter list, as its PTX declares it. The driver
// takes arguments as untyped memory, so a wrong one would otherwise show only
// as a wrong result or a fault blamed on the GPU.
type signature struct {
	params  []param
	offsets []uintptr // of each argument in a packed buffer
	size    uintptr   // of that buffer
}

type param struct {
	kind paramKind
	size uintptr
}

type paramKind string

const (
	integerParam paramKind = "an integer or Ptr"
	floatParam   paramKind = "a float"
	structParam  paramKind = "a struct"
)

// paramPattern matches ".param .u64 name" and ".param .align 8 .b8 name[24]".
var paramPattern = regexp.MustCompile(`\.param\s+(?:\.align\s+\d+\s+)?\.([bsuf])(\d+)\s[^,\[]*(?:\[(\d+)\])?`)

func parseSignature(ptx, kernel string) (signature, error) {
	entry := regexp.MustCompile(`\.entry\s+` + regexp.QuoteMeta(kernel) + `\s*\(([^)]*)\)`).FindStringSubmatch(ptx)
	if entry == nil {
		return signature{}, errors.New("the PTX has no parameter list for it")
	}
	var s signature
	for _, m := range paramPattern.FindAllStringSubmatch(entry[1], -1) {
		bits, _ := strconv.Atoi(m[2]) // digits, by the pattern
		p := param{kind: integerParam, size: uintptr(bits / 8)}
		if count, err := strconv.Atoi(m[3]); err == nil {
			p = param{kind: structParam, size: p.size * uintptr(count)}
		} else if m[1] == "f" {
			p.kind = floatParam
		}
		s.params = append(s.params, p)
		s.offsets = append(s.offsets, s.size)
		s.size += (p.size + 7) &^ 7
	}
	return s, nil
}

// pack lays the arguments out at s.offsets.
func (s signature) pack(args []any) ([]uint64, error) {
	if len(args) != len(s.params) {
		return nil, fmt.Errorf("got %d arguments, want %d", len(args), len(s.params))
	}
	buffer := make([]uint64, s.size/8)
	for i, arg := range args {
		v, want := reflect.ValueOf(arg), s.params[i]
		if !v.IsValid() || kindOf(v.Type()) != want.kind || v.Type().Size() != want.size {
			return nil, fmt.Errorf("argument %d is %T, want %s (%d bytes)", i+1, arg, want.kind, want.size)
		}
		reflect.NewAt(v.Type(), unsafe.Pointer(&buffer[s.offsets[i]/8])).Elem().Set(v)
	}
	return buffer, nil
}

// kindOf returns "" for a type that means nothing on a device.
func kindOf(t reflect.Type) paramKind {
	switch k := t.Kind(); {
	case k >= reflect.Bool && k <= reflect.Uint64:
		return integerParam
	case k == reflect.Float32 || k == reflect.Float64:
		return floatParam
	case k == reflect.Array && kindOf(t.Elem()) != "":
		return structParam
	case k == reflect.Struct:
		for field := range t.Fields() {
			if kindOf(field.Type) == "" {
				return ""
			}
		}
		return structParam
	}
	return ""
}
