// Package beneath opens paths in directories where a task can plant links.
// Unlike [os.Root], it follows none at all, not even one that stays inside.
package beneath

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrLink is the error for a path that leads through a symbolic link.
var ErrLink = errors.New("it is a symbolic link, which the driver does not follow")

// Rel returns path relative to dir, if it is dir or lies below it.
func Rel(dir, path string) (string, bool) {
	rel, err := filepath.Rel(dir, path)
	return rel, err == nil && filepath.IsLocal(rel)
}

// Open opens rel below the trusted directory dir, with the flags of open(2).
func Open(dir, rel string, flags int) (*os.File, error) {
	return walk(dir, rel, flags, func(int, string, bool) error { return nil })
}

// Make returns an O_PATH handle of rel, first creating what is missing of it:
// directories, and last a directory or an empty file.
func Make(dir, rel string, isDir bool) (*os.File, error) {
	return walk(dir, rel, unix.O_PATH, func(parent int, name string, last bool) error {
		if last && !isDir {
			return unix.Mknodat(parent, name, unix.S_IFREG|0o644, 0)
		}
		return unix.Mkdirat(parent, name, 0o755)
	})
}

func walk(dir, rel string, flags int, create func(parent int, name string, last bool) error) (*os.File, error) {
	if !filepath.IsLocal(rel) {
		return nil, &fs.PathError{Op: "open", Path: rel, Err: fs.ErrInvalid}
	}
	fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	path, names := dir, strings.Split(filepath.Clean(rel), "/")
	for i := 0; i < len(names) && err == nil; i++ {
		parent, last, mode := fd, i == len(names)-1, unix.O_PATH
		if last {
			mode = flags
		}
		path = filepath.Join(path, names[i])
		if fd, err = step(parent, names[i], mode); errors.Is(err, unix.ENOENT) {
			if err = create(parent, names[i], last); err == nil || errors.Is(err, unix.EEXIST) {
				fd, err = step(parent, names[i], mode)
			}
		}
		unix.Close(parent)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func step(parent int, name string, flags int) (int, error) {
	fd, err := unix.Openat(parent, name, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ELOOP) {
		return -1, ErrLink
	} else if err != nil {
		return -1, err
	}
	// With O_PATH, the link itself is opened.
	var stat unix.Stat_t
	if err = unix.Fstat(fd, &stat); err == nil && stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		err = ErrLink
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}
