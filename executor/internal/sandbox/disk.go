package sandbox

import "golang.org/x/sys/unix"

// freeSpace is a disk's free space, in reserves. A Mesos agent whose disk is full aborts
// at each launch and at each restart, so it must always have some.
type freeSpace float64

const (
	// reserve is what output never takes.
	reserve freeSpace = 1
	// low is where a task that goes on printing is ended.
	low freeSpace = 2
	// short is where folders are removed before their time.
	short freeSpace = 4
)

// A reserve is 2.5% of the disk's bytes or inodes, and at most these.
const (
	reservedBytes  = 256 << 20
	reservedInodes = 25_000
)

// measure goes by bytes or by inodes, whichever are scarcer. A disk that does not
// count one of them has plenty.
func measure(dir string) freeSpace {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return short
	}
	block := uint64(disk.Bsize)
	return min(inReserves(disk.Bavail*block, disk.Blocks*block, reservedBytes), inReserves(disk.Ffree, disk.Files, reservedInodes))
}

func inReserves(free, total, largest uint64) freeSpace {
	if total == 0 {
		return short
	}
	return freeSpace(float64(free) / min(float64(total)/40, float64(largest)))
}
