// Command fetch-release installs one of HashiCorp's programs from its release
// archive, verified against the release's published SHA-256 sums.
package main

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

const (
	// mirrorVariable names a site laid out like defaultSite to use in its place.
	mirrorVariable = "HASHICORP_RELEASES_URL"
	defaultSite    = "https://releases.hashicorp.com"
	timeout        = 15 * time.Minute
)

func main() {
	if len(os.Args) != 4 {
		fmt.Fprintln(os.Stderr, "Usage: fetch-release PRODUCT VERSION DIR")
		os.Exit(2)
	}
	site := os.Getenv(mirrorVariable)
	if site == "" {
		site = defaultSite
	}
	if err := install(context.Background(), site, os.Args[1], os.Args[2], os.Args[3]); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		os.Exit(1)
	}
}

func install(ctx context.Context, site, product, version, dir string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	release := fmt.Sprintf("%s/%s/%s/", strings.TrimSuffix(site, "/"), product, version)
	name := fmt.Sprintf("%s_%s_%s_%s.zip", product, version, runtime.GOOS, runtime.GOARCH)

	sums, err := download(ctx, fmt.Sprintf("%s%s_%s_SHA256SUMS", release, product, version))
	if err != nil {
		return err
	}
	want, ok := publishedSum(string(sums), name)
	if !ok {
		return fmt.Errorf("the release publishes no checksum for %s", name)
	}
	archive, err := download(ctx, release+name)
	if err != nil {
		return err
	}
	if got := sha256.Sum256(archive); hex.EncodeToString(got[:]) != want {
		return fmt.Errorf("%s has checksum %x, but the release publishes %q", name, got, want)
	}
	program, err := extract(archive, product)
	if err != nil {
		return fmt.Errorf("unpack %s: %w", name, err)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, product), program, 0o755)
}

func download(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("get %s: %s", url, response.Status)
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, fmt.Errorf("get %s: %w", url, err)
	}
	return body, nil
}

func publishedSum(sums, name string) (string, bool) {
	for line := range strings.Lines(sums) {
		if fields := strings.Fields(line); len(fields) == 2 && fields[1] == name {
			return fields[0], true
		}
	}
	return "", false
}

func extract(archive []byte, name string) ([]byte, error) {
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return nil, err
	}
	file, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
