// Package plainfile reads small files, and replaces them so that no reader sees half
// of one. It takes nothing for what it seems: a link, a pipe or a huge file is an error.
package plainfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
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

// Replace puts a file that anyone may read in place, and waits for the disk. Any number
// of processes may do that at once.
func Replace(path string, data []byte) error {
	draft, err := Draft(path, data, 0o644)
	if err != nil {
		return err
	}
	defer draft.Cleanup() //nolint:errcheck // a draft that is left does no harm
	if err := draft.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return SyncDirAndParent(filepath.Dir(path))
}

// Draft writes a hidden file beside path, for the caller to put in place and to
// clean up. It makes the folder if need be.
func Draft(path string, data []byte, mode fs.FileMode) (*renameio.PendingFile, error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	draft, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithStaticPermissions(mode))
	if err != nil {
		return nil, err
	}
	if _, err := draft.Write(data); err != nil {
		return nil, errors.Join(err, draft.Cleanup())
	}
	return draft, nil
}

// DraftSuffix ends the name of a file that [Publish] is writing.
const DraftSuffix = ".draft"

// Publish is for a file that has one writer at a time. Its draft has a fixed name, so
// crashes leave at most one behind. It does not wait for the disk, as renameio always does.
func Publish(path string, data []byte, mode fs.FileMode) error { return publish(path, data, mode, 0) }

// PublishSynced is [Publish] with the data on the disk. The name is there after [SyncDir].
func PublishSynced(path string, data []byte, mode fs.FileMode) error {
	return publish(path, data, mode, os.O_SYNC)
}

func publish(path string, data []byte, mode fs.FileMode, flags int) error {
	draft, err := os.OpenFile(path+DraftSuffix, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|flags, mode)
	if err != nil {
		return err
	}
	_, err = draft.Write(data)
	if err = errors.Join(err, draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		_ = os.Remove(draft.Name()) // the next write starts it anew
	}
	return err
}

// SyncDir waits until a folder's entries are on the disk.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// SyncDirAndParent is for a folder that may be new. It skips a parent that the caller
// may only pass through.
func SyncDirAndParent(path string) error {
	err := SyncDir(filepath.Dir(path))
	if errors.Is(err, fs.ErrPermission) {
		err = nil
	}
	return errors.Join(SyncDir(path), err)
}
