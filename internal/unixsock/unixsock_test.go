package unixsock

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestASocketAtALongPathIsPrivateAndReplaceable(t *testing.T) {
	path := filepath.Join(t.TempDir(), strings.Repeat("d", 200), "socket")
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		listener, err := Listen(path)
		if err != nil {
			t.Fatal(err)
		}
		conn, err := Dial(t.Context(), path)
		if err != nil {
			t.Fatal(err)
		}
		conn.Close()
		listener.Close()
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the socket is %v, %v", info, err)
	}
	if _, err := Dial(t.Context(), path); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("dialling a dead socket gave %v, want its path named", err)
	}
}
