package store

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// minReserve is the room that even an empty queue keeps.
	minReserve = 4 << 20
	// reserveStep is what the file grows by, at the least.
	reserveStep = 1 << 20
)

// FullError means that the disk has no room for more jobs.
type FullError struct{ error }

// reserve keeps room inside queue.db, where no other program can take it. A write never
// overwrites what it replaces, so one that kills every job needs as much again as is in use.
type reserve struct {
	file *os.File
	// allocated is how much of the file is known to have blocks on the disk.
	allocated int64
}

// topUp takes the bytes of the pages in use.
func (r *reserve) topUp(inUse int64) error {
	needed := 2*inUse + minReserve
	if needed <= r.allocated {
		return nil
	}
	size := (needed/reserveStep + 1) * reserveStep
	err := r.allocate(size)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		return FullError{fmt.Errorf("the scheduler's disk is full (%w)", err)}
	} else if err != nil {
		return fmt.Errorf("keep room in %s: %w", r.file.Name(), err)
	}
	r.allocated = size
	return nil
}

func (r *reserve) allocate(size int64) error {
	for {
		err := unix.Fallocate(int(r.file.Fd()), 0, r.allocated, size-r.allocated)
		if errors.Is(err, unix.EOPNOTSUPP) {
			return r.checkFree(size - r.allocated)
		} else if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// checkFree is all that can be done on a file system that allocates nothing ahead.
func (r *reserve) checkFree(size int64) error {
	var disk unix.Statfs_t
	if err := unix.Fstatfs(int(r.file.Fd()), &disk); err != nil {
		return err
	} else if disk.Blocks > 0 && disk.Bavail < uint64(size)/uint64(max(disk.Bsize, 1)) {
		return unix.ENOSPC
	}
	return nil
}

// CheckRoom fails with a [FullError] while the disk is full. The queue must then take and
// start no job, so that the reserve is left for kills and for the ends of running jobs.
func (s *Store) CheckRoom() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed {
		return os.ErrClosed
	}
	return s.reserve.topUp(s.inUse)
}
