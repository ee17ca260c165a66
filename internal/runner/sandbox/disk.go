package sandbox

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// stock is what a disk has free of its bytes, or of its inodes. A Mesos agent whose disk
// is full aborts at each launch and at each restart, so some are a reserve.
type stock struct{ free, reserve int64 }

// A reserve is 2.5% of the disk's bytes or inodes, and at most these.
const (
	reservedBytes  = 256 << 20
	reservedInodes = 25_000
)

func newStock(free, total uint64, largestReserve int64) stock {
	return stock{int64(free), min(int64(total/40), largestReserve)}
}

// isShort means that folders are removed before their time.
func (s stock) isShort() bool { return s.free < 4*s.reserve }

// isLow means that a task which floods the disk is ended.
func (s stock) isLow() bool { return s.free < 2*s.reserve }

// spare is negative once the reserve has been touched.
func (s stock) spare() int64 { return s.free - s.reserve }

// measure returns zeros, which are never short, for what a disk does not count.
func measure(dir string) (bytes, inodes stock) {
	var disk unix.Statfs_t
	_ = unix.Statfs(dir, &disk)
	block := uint64(disk.Bsize)
	return newStock(disk.Bavail*block, disk.Blocks*block, reservedBytes), newStock(disk.Ffree, disk.Files, reservedInodes)
}

// CheckRoom fails if that many more files and bytes would touch the disk's reserve.
func (s *Sandbox) CheckRoom(files int, size int64) error {
	bytes, inodes := s.free()
	if bytes.reserve > 0 && size > bytes.spare() || inodes.reserve > 0 && int64(files) > inodes.spare() {
		return fmt.Errorf("the agent's disk has no room for %d files of %d MiB in all", files, size>>20)
	}
	return nil
}
