package frozen

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestNoFixtureHasChanged(t *testing.T) {
	listed, found := map[string]string{}, map[string]string{}
	for line := range strings.Lines(string(File(t, "SHA256SUMS"))) {
		sum, name, _ := strings.Cut(strings.TrimSpace(line), "  ")
		listed[name] = sum
	}
	err := fs.WalkDir(testdata, "testdata", func(path string, entry fs.DirEntry, err error) error {
		if name := strings.TrimPrefix(path, "testdata/"); err == nil && !entry.IsDir() && name != "SHA256SUMS" {
			found[name] = fmt.Sprintf("%x", sha256.Sum256(File(t, name)))
		}
		return err
	})
	if diff := cmp.Diff(listed, found); err != nil || diff != "" {
		t.Errorf("Nodes hold what released versions wrote, so change the code and never a fixture. Add new ones to SHA256SUMS (%v):\n%s", err, diff)
	}
}

func TestOnlyAddedFieldsAreNoLoss(t *testing.T) {
	const old = `{"a":{"b":[1,9007199254740993]},"c":false}`
	for current, want := range map[string]int{
		old: 0,
		`{"a":{"b":[1,9007199254740993],"new":1},"c":false}`: 0,
		`{"a":{"b":[1,9007199254740992]},"c":false}`:         1,
		`{"a":{"b":[1]},"c":false}`:                          1,
		`{"a":{"b":[1,9007199254740993]},"c":{}}`:            1,
		`{"a":{"renamed":[1,9007199254740993]}}`:             2,
	} {
		if lost := losses("", Tree(t, []byte(old)), Tree(t, []byte(current))); len(lost) != want {
			t.Errorf("%s loses %q, want %d things", current, lost, want)
		}
	}
}
