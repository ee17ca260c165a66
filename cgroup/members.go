package cgroup

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// members is the set of processes in a group.
type members interface {
	list() ([]int, error)
	// prepareKill does what the kernel offers to speed up killing them.
	prepareKill()
	// remove deletes the set, and fails unless it is empty.
	remove() error
}

// pinnedAtOnce bounds the descriptors that signalling takes, however many processes
// and groups there are. pinning is held while they are open.
const pinnedAtOnce = 64

var pinning sync.Mutex

func signal(m members, sig syscall.Signal) error {
	pids, err := m.list()
	for batch := range slices.Chunk(pids, pinnedAtOnce) {
		err = cmp.Or(err, signalBatch(m, batch, sig))
	}
	return err
}

// signalBatch pins each process with a pidfd and then checks that it is still a
// member, so that a reused pid is never signalled.
func signalBatch(m members, pids []int, sig syscall.Signal) error {
	pinning.Lock()
	defer pinning.Unlock()
	var pinned []*os.Process
	defer func() {
		for _, p := range pinned {
			_ = p.Release()
		}
	}()
	for _, pid := range pids {
		if p, err := os.FindProcess(pid); err == nil {
			pinned = append(pinned, p)
		}
	}
	after, err := m.list()
	slices.Sort(after)
	for _, p := range pinned {
		if _, member := slices.BinarySearch(after, p.Pid); member {
			if failed := p.Signal(sig); !errors.Is(failed, os.ErrProcessDone) {
				err = errors.Join(err, failed)
			}
		}
	}
	return err
}

// destroy kills until nothing is left. It does not freeze the group first,
// because a process stuck in a driver would keep that from ever completing.
func destroy(ctx context.Context, m members) error {
	m.prepareKill()
	return retry(ctx, func() error {
		failed := signal(m, unix.SIGKILL)
		if err := m.remove(); err != nil {
			return errors.Join(err, failed)
		}
		return nil
	})
}

func checkEmpty(m members) error {
	left, err := m.list()
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("process %d is still there", left[0])
	}
	return err
}

// retry calls try until it succeeds, at first quickly, and returns its last
// error if ctx ends.
func retry(ctx context.Context, try func() error) error {
	for pause := 500 * time.Microsecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := try()
		if err == nil {
			return nil
		}
		if !wake.Sleep(ctx, pause) {
			return fmt.Errorf("%w: %w", err, ctx.Err())
		}
	}
}

// cgroupMembers are the processes of a confined group.
type cgroupMembers struct {
	// main is the one of dirs that holds the device rules.
	main string
	dirs []string
}

func (c cgroupMembers) list() ([]int, error) {
	pids, err := cgroups.GetPids(c.main)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) {
		return nil, nil
	}
	// v2 lists a process of another pid namespace as 0.
	return slices.DeleteFunc(pids, func(pid int) bool { return pid == 0 }), err
}

func (c cgroupMembers) prepareKill() {
	for _, dir := range c.dirs {
		// Each folder has only some of these files, and to look costs less than to try.
		// A v1 quota outlives its folder for a moment, and would make the
		// agent's next cut to the parent's quota fail.
		for _, write := range [][2]string{{"cgroup.kill", "1"}, {"pids.max", "0"}, {"cpu.cfs_quota_us", "-1"}} {
			if exists(dir, write[0]) {
				_ = cgroups.WriteFile(dir, write[0], write[1])
			}
		}
	}
}

// remove trusts rmdir alone: the kernel refuses it while any process is left,
// even one that this process cannot see.
func (c cgroupMembers) remove() error {
	for _, dir := range append([]string{c.main}, c.dirs...) {
		if err := unix.Rmdir(dir); err != nil && !errors.Is(err, unix.ENOENT) {
			if occupied := checkEmpty(c); occupied != nil {
				err = occupied
			}
			return fmt.Errorf("remove cgroup %s: %w", dir, err)
		}
	}
	return nil
}

// markVariable, with the name of its group, is in the environment of an unconfined process.
const markVariable = "HOTBAY_GROUP="

// markedMembers are the processes of unconfined groups: those in the leader's
// process group, if there is a leader, and those with a variable that starts with mark.
type markedMembers struct {
	mark   string
	leader int
}

func (m markedMembers) list() ([]int, error) {
	entries, err := os.ReadDir("/proc")
	var found []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && m.includes(pid) {
			found = append(found, pid)
		}
	}
	return found, err
}

func (m markedMembers) includes(pid int) bool {
	dir := "/proc/" + strconv.Itoa(pid)
	if group, err := unix.Getpgid(pid); err == nil && m.leader != 0 && group == m.leader {
		stat, err := os.ReadFile(dir + "/stat")
		return err == nil && !bytes.HasPrefix(stat[bytes.LastIndexByte(stat, ')')+1:], []byte(" Z"))
	}
	env, _ := os.ReadFile(dir + "/environ")
	return bytes.Contains(append([]byte{0}, env...), []byte("\x00"+m.mark))
}

func (m markedMembers) prepareKill() {}

func (m markedMembers) remove() error { return checkEmpty(m) }
