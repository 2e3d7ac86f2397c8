package ledger_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nomad-cuda/nomad-cuda/driver/ledger"
	"github.com/nomad-cuda/nomad-cuda/health"
	"github.com/nomad-cuda/nomad-cuda/internal/record"
)

const id = "alloc/../a task/1"

func written(t *testing.T) (ledger.Ledger, ledger.Key) {
	t.Helper()
	l := ledger.Ledger{Root: filepath.Join(t.TempDir(), "tasks")}
	if err := l.Write(ledger.Entry{Attempt: health.Attempt{ID: id}}); err != nil {
		t.Fatal(err)
	}
	return l, ledger.KeyOf(id)
}

func wantKeys(t *testing.T, l ledger.Ledger, want ...ledger.Key) {
	t.Helper()
	if got, err := l.Keys(); err != nil || !slices.Equal(got, want) {
		t.Errorf("the keys are %v (%v), want %v", got, err, want)
	}
}

func TestReleaseCarriesOnAndCanBeRepeated(t *testing.T) {
	errBusy := errors.New("busy")
	for failing := range 3 {
		l, key := written(t)
		var tries [3]int
		var holdings []ledger.Holding
		for i := range tries {
			holdings = append(holdings, ledger.Holding{Name: "thing", Release: func(_ string, e ledger.Entry) error {
				if tries[i]++; tries[i] < 3 && e.Attempt.ID != id {
					t.Errorf("try %d was given %+v", tries[i], e)
				}
				if i == failing && tries[i] == 1 {
					return errBusy
				}
				return nil
			}})
		}

		if err := l.Release(key, holdings...); !errors.Is(err, errBusy) || tries != [3]int{1, 1, 1} {
			t.Errorf("the first release gave %v after the tries %v", err, tries)
		}
		wantKeys(t, l, key)
		if _, err := l.Read(key); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("a half-released task could be taken up again: %v", err)
		}
		for range 2 {
			if err := l.Release(key, holdings...); err != nil {
				t.Error(err)
			}
			wantKeys(t, l)
		}
	}
}

func TestACorruptEntryIsReleasedAndANewerOneKept(t *testing.T) {
	for document, want := range map[string]error{`{"vers`: nil, `{"version":99}`: record.ErrNewer} {
		l, key := written(t)
		if err := os.WriteFile(filepath.Join(l.Dir(key), "task.json"), []byte(document), 0o600); err != nil {
			t.Fatal(err)
		}
		err := l.Release(key)
		if keys, _ := l.Keys(); !errors.Is(err, want) || (len(keys) == 0) != (want == nil) {
			t.Errorf("releasing %s gave %v and left %v", document, err, keys)
		}
	}
}

func TestWhatIsNotAnEntryIsNotListed(t *testing.T) {
	l, key := written(t)
	if err := errors.Join(
		os.Mkdir(filepath.Join(l.Root, "notes"), 0o700),
		os.Symlink(l.Dir(key), l.Dir(ledger.KeyOf("link"))),
	); err != nil {
		t.Fatal(err)
	}
	wantKeys(t, l, key)
}
