// Package plainfile reads and replaces the small files of the state folder. It
// takes nothing there for what it seems: a link, a pipe or a huge file is an error.
package plainfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

var errNotPlain = errors.New("it is not a plain file")

// TooLarge is the error for a file beyond its limit, which is in bytes.
func TooLarge(limit int) error { return fmt.Errorf("it is too large: the limit is %d MiB", limit>>20) }

// Read returns a regular file of at most limit bytes.
func Read(path string, limit int) ([]byte, error) {
	// To open a device node can have an effect.
	if err := check(os.Lstat(path)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// A pipe may have taken its place meanwhile.
	info, err := file.Stat()
	if err := check(info, err); err != nil {
		return nil, err
	}
	if info.Size() > int64(limit) {
		return nil, TooLarge(limit)
	}
	return io.ReadAll(io.LimitReader(file, int64(limit)))
}

func check(info fs.FileInfo, err error) error {
	if err == nil && !info.Mode().IsRegular() {
		return errNotPlain
	}
	return err
}

// Replace puts a file that anyone may read in place whole, and waits for the disk.
// It makes the folder if need be.
func Replace(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(data)
	if err := errors.Join(err, draft.Chmod(0o644), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); err != nil {
		return err
	}
	return errors.Join(SyncDir(dir), SyncDir(filepath.Dir(dir)))
}

// SyncDir waits until a folder's entries are on the disk.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
