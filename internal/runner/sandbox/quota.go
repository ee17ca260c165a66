package sandbox

import (
	"errors"
	"fmt"
	"sync"
)

// overdraft is how much any task may print while the disk is low. Past that, a task is
// ended once it has printed more than the disk has to spare. So a flood is ended early,
// and leaves room for its neighbours.
const overdraft = 1 << 20

// quota decides how much of one task's output is kept.
type quota struct {
	sandbox *Sandbox
	limit   int64
	tooMuch func(error)

	mu sync.Mutex
	// whileLow is the part of printed that came since the disk last had room.
	printed, whileLow, lost int64
	exceeded                error
}

// take returns how many of n more bytes may be written.
func (q *quota) take(n int) int {
	if n == 0 {
		return 0
	}
	disk, _ := q.sandbox.free() // appending takes no inode
	if disk.isShort() {
		q.sandbox.wakeSweeper()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.exceeded != nil {
		return 0
	}
	room := min(int64(n), q.limit-q.printed)
	q.printed += room
	q.whileLow += room
	if !disk.isLow() {
		q.whileLow = 0
	}
	switch {
	case room < int64(n):
		q.exceeded = fmt.Errorf("the task printed more than the %.7g MiB that this host allows (max_output)", float64(q.limit)/(1<<20))
	case q.whileLow > overdraft && q.printed > disk.spare():
		q.exceeded = errors.New("the task went on printing while the agent's disk was nearly full")
	}
	if q.exceeded != nil {
		q.tooMuch(q.exceeded)
	}
	if disk.spare() < 0 {
		q.lost += room
		return 0
	}
	return int(room)
}

// lose notes bytes that were allowed, and could not be written.
func (q *quota) lose(n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lost += int64(n)
}

func (q *quota) outcome() (lost int64, exceeded error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lost, q.exceeded
}
