//go:build linux

package history

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/hotbay/hotbay/internal/leaf/flock"
)

// fileLimit is the size at which the newer file takes the older one's place.
const fileLimit = 4 << 20

// append adds whole lines in one write, which the kernel keeps apart from those of others.
func (f folder) append(lines []byte) error {
	file, err := f.open(f.newer(), os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	size := info.Size()
	if size >= 2*fileLimit {
		return errors.Join(fmt.Errorf("%s is full", file.Name()), f.rotate())
	}
	// A full disk or a crash may have cut the last line short.
	last := []byte{'\n'}
	_, _ = file.ReadAt(last, size-1) // an empty file has no last byte
	if last[0] != '\n' {
		lines = append([]byte{'\n'}, lines...)
	}
	if _, err := file.Write(lines); err != nil || size+int64(len(lines)) < fileLimit {
		return err
	}
	return f.rotate()
}

// rotate looks again under the lock, or two writers could discard both files.
func (f folder) rotate() error {
	lock, err := f.tryLock("rotate.lock")
	if lock == nil {
		return err
	}
	defer lock.Close()
	if info, err := os.Stat(f.newer()); err == nil && info.Size() >= fileLimit {
		return os.Rename(f.newer(), f.older())
	}
	return nil
}

// tryLock returns nil and no error if another has the lock. Only the file's owner
// can open it, so that no other user can keep it.
func (f folder) tryLock(name string) (*os.File, error) {
	file, err := f.open(f.path(name), 0, 0o600)
	if err != nil {
		return nil, err
	}
	if err = flock.Try(file, flock.Exclusive); err == nil {
		return file, nil
	} else if errors.Is(err, flock.ErrLocked) {
		err = nil
	}
	return nil, errors.Join(err, file.Close())
}

// open makes the file, and the folder if need be.
func (f folder) open(path string, flags int, mode fs.FileMode) (*os.File, error) {
	flags |= os.O_RDWR | os.O_CREATE | syscall.O_NOFOLLOW
	file, err := os.OpenFile(path, flags, mode)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(string(f), 0o755); err == nil {
			file, err = os.OpenFile(path, flags, mode)
		}
	}
	return file, err
}

// isAt reports whether an open file has been neither moved nor removed.
func isAt(file *os.File, path string) bool {
	own, err := file.Stat()
	there, missing := os.Stat(path)
	return err == nil && missing == nil && os.SameFile(own, there)
}
