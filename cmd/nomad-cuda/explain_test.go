package main

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

const (
	explainedBenign = "benign\tno fault reported\n"
	explainedSticky = "sticky\tunspecified launch failure (CUDA error 719)\n"
)

func runExplain(in io.Reader, args ...string) (code int, stdout, stderr string) {
	var out, errs strings.Builder
	code = run(append([]string{"explain"}, args...), streams{in: in, out: &out, err: &errs})
	return code, out.String(), errs.String()
}

func TestExplainAnswersEachLineOnce(t *testing.T) {
	long := strings.Repeat("x", 1<<16)
	for name, tc := range map[string]struct{ in, want string }{
		"no input":           {"", ""},
		"empty lines":        {"\n\r\n", explainedBenign + explainedBenign},
		"no last newline":    {"ok\nCUDA error 719", explainedBenign + explainedSticky},
		"carriage returns":   {"10%\rCUDA error 719\r20%\r\n", explainedSticky},
		"long line":          {long + " CUDA error 719; " + long + "\nok\n", explainedSticky + explainedBenign},
		"long unended line":  {long, explainedBenign},
		"UTF-16":             {"\xff\xfe" + strings.Join(strings.Split("CUDA error 719\r\n", ""), "\x00") + "\x00", explainedSticky},
		"binary, not UTF-16": {"\xff\x00\x80CUDA error 719\n", explainedSticky},
	} {
		if code, got, stderr := runExplain(strings.NewReader(tc.in)); code != 0 || got != tc.want {
			t.Errorf("%s: exit %d, printed %q and %q; want %q", name, code, got, stderr, tc.want)
		}
	}
}

func TestExplainOverridesXids(t *testing.T) {
	in := strings.NewReader("NVRM: Xid (PCI:0000:17:00): 13, x\nNVRM: Xid (PCI:0000:17:00): 92, x\n")
	want := "benign\tgraphics engine exception (Xid 13)\ndevice\thigh rate of single-bit ECC errors (Xid 92)\n"
	if code, got, stderr := runExplain(in, "-xid", "13=warn", "--xid=92=retire"); code != 0 || got != want {
		t.Errorf("exit %d, printed %q and %q; want %q", code, got, stderr, want)
	}
}

func TestExplainNamesTheCauseOfFailure(t *testing.T) {
	for args, want := range map[string]string{
		"-xid 13":                     "want N=CLASS",
		"-xid 13=bad":                 `unknown Xid class "bad"`,
		"-xid 13=warn -xid 13=device": "listed twice",
		"solver.log":                  "reads standard input",
		"":                            "disk on fire",
	} {
		code, _, stderr := runExplain(iotest.ErrReader(errors.New("disk on fire")), strings.Fields(args)...)
		if code != 1 || !strings.Contains(stderr, want) {
			t.Errorf("%q: exit %d with %q, want 1 with %q", args, code, stderr, want)
		}
	}
}

func TestExplainAnswersBeforeInputEnds(t *testing.T) {
	in, typed := io.Pipe()
	printed, out := io.Pipe()
	exit := make(chan int)
	go func() { exit <- run([]string{"explain"}, streams{in: in, out: out, err: io.Discard}) }()

	answers := bufio.NewReader(printed)
	for _, step := range [][2]string{{"\n", explainedBenign}, {"CUDA error 719\nCUDA err", explainedSticky}, {"or 719\n", explainedSticky}} {
		if _, err := io.WriteString(typed, step[0]); err != nil {
			t.Fatal(err)
		}
		if got, err := answers.ReadString('\n'); got != step[1] {
			t.Fatalf("after %q: got %q, %v; want %q", step[0], got, err, step[1])
		}
	}
	typed.Close()
	if code := <-exit; code != 0 {
		t.Errorf("exit %d", code)
	}
}
