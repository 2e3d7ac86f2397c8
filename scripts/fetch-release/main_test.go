package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"
)

func zipped(t *testing.T, name, content string) []byte {
	t.Helper()
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	if err := w.AddFS(fstest.MapFS{"LICENSE.txt": {}, name: {Data: []byte(content)}}); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return archive.Bytes()
}

func TestInstall(t *testing.T) {
	name := fmt.Sprintf("nomad_1.2.3_%s_%s.zip", runtime.GOOS, runtime.GOARCH)
	good := zipped(t, "nomad", "#!/bin/sh\necho genuine\n")
	other := zipped(t, "consul", "")
	sum := func(archive []byte, name string) string {
		return fmt.Sprintf("%x  %s\n", sha256.Sum256(archive), name)
	}
	for _, test := range []struct {
		name, sums string
		archive    []byte
		wantErr    string
	}{
		{"verified", sum(other, "nomad_1.2.3_plan9_386.zip") + sum(good, name), good, ""},
		{"altered archive", sum(good, name), zipped(t, "nomad", "altered"), "has checksum"},
		{"no checksum", sum(good, "x"+name), good, "no checksum for " + name},
		{"no archive", sum(good, name), nil, "404"},
		{"no program in it", sum(other, name), other, "open nomad"},
	} {
		t.Run(test.name, func(t *testing.T) {
			site := fstest.MapFS{"nomad/1.2.3/nomad_1.2.3_SHA256SUMS": {Data: []byte(test.sums)}}
			if test.archive != nil {
				site["nomad/1.2.3/"+name] = &fstest.MapFile{Data: test.archive}
			}
			server := httptest.NewServer(http.FileServerFS(site))
			defer server.Close()

			dir := filepath.Join(t.TempDir(), "bin")
			err := install(t.Context(), server.URL, "nomad", "1.2.3", dir)
			if test.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), test.wantErr) {
					t.Errorf("got error %v, want %q", err, test.wantErr)
				}
				if left, _ := os.ReadDir(dir); len(left) > 0 {
					t.Errorf("a refused release left %v", left)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			if out, err := exec.Command(filepath.Join(dir, "nomad")).Output(); err != nil || string(out) != "genuine\n" {
				t.Errorf("the installed program printed %q, %v", out, err)
			}
		})
	}
}
