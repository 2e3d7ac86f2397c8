package simgpu_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const (
	cudaABI = "../../internal/libcuda/abi.h"
	nvmlABI = "standin/nvml/abi.h"
)

func TestNVMLMatchesNVIDIAsHeader(t *testing.T) {
	module := must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/NVIDIA/go-nvml").Output())
	theirs := filepath.Join(strings.TrimSpace(string(module)), "pkg/nvml/nvml.h")
	compareDeclarations(t, nvmlABI, theirs)
	compileAgainst(t, theirs, "standin/nvml/*.c", "-DNVML_NO_UNVERSIONED_FUNC_DEFS")
}

func TestCUDAMatchesNVIDIAsHeader(t *testing.T) {
	dir := os.Getenv("CUDA_INCLUDE_DIR")
	if dir == "" {
		t.Skip("set CUDA_INCLUDE_DIR to a directory that holds cuda.h")
	}
	theirs := filepath.Join(dir, "cuda.h")
	compareDeclarations(t, cudaABI, theirs)
	// The stand-in and the binding both take their prototypes from abi.h.
	compileAgainst(t, theirs, cudaABI)

	// NVIDIA must declare each function, and not map its name to a later version.
	var uses strings.Builder
	uses.WriteString("#define QUOTE(name) #name\n#define EXPANDED(name) QUOTE(name)\n")
	for _, m := range regexp.MustCompile(`(?m)^CUresult (\w+)\(`).FindAllStringSubmatch(string(must(os.ReadFile(cudaABI))), -1) {
		fmt.Fprintf(&uses, "void *use_%[1]s = %[1]s;\n", m[1])
		fmt.Fprintf(&uses, "_Static_assert(!__builtin_strcmp(EXPANDED(%[1]s), %[1]q), \"%[1]s is superseded\");\n", m[1])
	}
	contains(t, uses.String(), "cuLaunchKernel")
	gcc(t, uses.String(), "-fsyntax-only", "-include", theirs, "-")
}

func gcc(t *testing.T, stdin string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "gcc", append([]string{"-D_GNU_SOURCE", "-x", "c"}, args...)...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// compileAgainst compiles our files after NVIDIA's header, where a function of
// the wrong type conflicts, and one that NVIDIA lacks has no prototype.
func compileAgainst(t *testing.T, header, pattern string, flags ...string) {
	t.Helper()
	flags = append(flags, "-fsyntax-only", "-Werror=missing-prototypes", "-include", header)
	gcc(t, "", append(flags, must(filepath.Glob(pattern))...)...)
}

var (
	compoundType = regexp.MustCompile(`typedef (enum|struct|union)? ?\{([^}]*)\} (\w+);`)
	simpleType   = regexp.MustCompile(`(?m)^typedef [^{;]*\b(\w+);`)
	constant     = regexp.MustCompile(`(\w+) = \w+`)
	field        = regexp.MustCompile(`(\w+)(?:\[\d+\])?;`)
)

// compareDeclarations measures every type, field and constant that our header
// declares, under each of the two headers.
func compareDeclarations(t *testing.T, ours, theirs string) {
	t.Helper()
	source := string(must(os.ReadFile(ours)))
	var expressions []string
	for _, m := range constant.FindAllStringSubmatch(source, -1) {
		expressions = append(expressions, m[1])
	}
	for _, m := range simpleType.FindAllStringSubmatch(source, -1) {
		expressions = append(expressions, "sizeof("+m[1]+")")
	}
	for _, m := range compoundType.FindAllStringSubmatch(source, -1) {
		expressions = append(expressions, "sizeof("+m[3]+")", "_Alignof("+m[3]+")")
		for _, f := range field.FindAllStringSubmatch(m[2], -1) {
			expressions = append(expressions, fmt.Sprintf("offsetof(%s, %s)", m[3], f[1]), fmt.Sprintf("sizeof(((%s *)0)->%s)", m[3], f[1]))
		}
	}
	var program strings.Builder
	program.WriteString("#include <stddef.h>\n#include <stdio.h>\nint main(void) {\n")
	for _, e := range expressions {
		fmt.Fprintf(&program, "printf(\"%[1]s = %%lld\\n\", (long long)(%[1]s));\n", e)
	}
	measure := func(header string) []string {
		binary := filepath.Join(t.TempDir(), "measure")
		gcc(t, program.String()+"}", "-include", header, "-o", binary, "-")
		return strings.Split(string(must(exec.Command(binary).Output())), "\n")
	}
	contains(t, program.String(), "offsetof(")
	equal(t, ours, measure(ours), measure(theirs))
	t.Logf("compared %d values", len(expressions))
}
