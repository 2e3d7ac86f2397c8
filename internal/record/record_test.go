package record

import (
	"errors"
	"path/filepath"
	"testing"
)

func TestOnlyKnownVersionsOpen(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record")
	if err := (Format[int]{Version: 2}).Write(path, 7); err != nil {
		t.Fatal(err)
	}
	if got, err := (Format[int]{Version: 2}).Read(path); got != 7 || err != nil {
		t.Errorf("its own version gave %d, %v", got, err)
	}
	// The version decides, even where the rest could not be decoded.
	if _, err := (Format[string]{Version: 1}).Read(path); !errors.Is(err, ErrNewer) {
		t.Errorf("an older reader gave %v", err)
	}
	for _, document := range []string{``, `{"version":1,"da`, `{"data":7}`, `{"version":1}`, `{"version":1,"data": null}`, `{"version":1,"data":"x"}`} {
		if _, err := (Format[int]{Version: 1}).Decode([]byte(document)); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%q gave %v", document, err)
		}
	}
}
