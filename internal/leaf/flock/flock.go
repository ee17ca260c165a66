// Package flock takes advisory locks that the kernel gives up when their holder dies.
package flock

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// ErrLocked means that the lock is held through another open file.
var ErrLocked = errors.New("it is locked")

// Mode says who else may hold a lock.
type Mode int

// A lock has one exclusive holder, or any number of shared ones.
const (
	Exclusive Mode = unix.LOCK_EX
	Shared    Mode = unix.LOCK_SH
)

// Open makes a lock file if need be. Only its owner can open it, so no other user
// can keep the lock. It is open only for reading, so that its disk can be made read-only.
func Open(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
}

// Try locks an open file, or fails at once with [ErrLocked].
func Try(file *os.File, mode Mode) error {
	err := unix.Flock(int(file.Fd()), int(mode)|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return ErrLocked
	} else if err != nil {
		return &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	return nil
}

// Wait locks an open file, unless ctx ends first. It polls, because a blocking
// flock cannot be given up.
func Wait(ctx context.Context, file *os.File, mode Mode) error {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 10*time.Millisecond) {
		if err := Try(file, mode); !errors.Is(err, ErrLocked) {
			return err
		}
		if !wake.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}

// Acquire is [Open] and [Wait] for an exclusive lock. The file is open for writing, as
// a lock on NFS must be.
func Acquire(ctx context.Context, path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := Wait(ctx, file, Exclusive); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Release unlocks a file for every process that has it, and closes it. Closing
// alone is not enough while a child that is between fork and exec shares the file.
func Release(file *os.File) error {
	return errors.Join(os.NewSyscallError("flock", unix.Flock(int(file.Fd()), unix.LOCK_UN)), file.Close())
}
