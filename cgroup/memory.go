package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/containerd/cgroups/v3/cgroup1"
	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/opencontainers/cgroups/fscommon"
	"golang.org/x/sys/unix"
)

type memoryState int

const (
	withinLimit memoryState = iota
	// aboveLimit is by memory that cannot be reclaimed. It happens only on v2.
	aboveLimit
	oomKilled
)

// memoryGauge tells when a group is out of memory.
type memoryGauge interface {
	// alarms is a file that the kernel signals when the group is near its limit.
	alarms() *os.File
	read() memoryState
}

// watchMemory closes outOfMemory if the group runs out of memory, until stop is called.
func watchMemory(gauge memoryGauge, outOfMemory chan<- struct{}) (stop func()) {
	out := sync.OnceFunc(func() { close(outOfMemory) })
	stopped := make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() { sampleOnAlarm(gauge, stopped, out) })
	return sync.OnceFunc(func() {
		close(stopped)
		_ = gauge.alarms().Close()
		watcher.Wait()
		if gauge.read() == oomKilled {
			out()
		}
	})
}

// sampleOnAlarm calls out if the group runs out of memory, and returns when the
// gauge's file is closed. It costs nothing until the kernel raises an alarm.
// An alarm proves nothing: on v1 it may be an ancestor's, and on v2 a group
// that merely fills its page cache raises them all the time.
func sampleOnAlarm(gauge memoryGauge, stop <-chan struct{}, out func()) {
	const (
		interval = 20 * time.Millisecond
		samples  = 25
		// maxAbove is how many samples in a row may be above the limit.
		maxAbove = 3
	)
	conn, err := gauge.alarms().SyscallConn()
	if err != nil {
		return
	}
	// Read calls the function at once, and again after each signal.
	first := true
	_ = conn.Read(func(uintptr) bool {
		if first {
			first = false
			return false
		}
		for n, above := 0, 0; n < samples || above > 0; n++ {
			state := gauge.read()
			above++
			if state == withinLimit {
				above = 0
			}
			if state == oomKilled || above > maxAbove {
				out()
				return true
			}
			select {
			case <-stop:
				return true
			case <-time.After(interval):
			}
		}
		return false
	})
}

type gaugeV1 struct {
	events *os.File
	dir    string
}

func newGaugeV1(group cgroup1.Cgroup, dir string) (memoryGauge, error) {
	fd, err := group.OOMEventFD()
	if err != nil {
		return nil, err
	}
	if err := unix.SetNonblock(int(fd), true); err != nil {
		return nil, errors.Join(err, unix.Close(int(fd)))
	}
	return gaugeV1{os.NewFile(fd, "OOM events"), dir}, nil
}

func (g gaugeV1) alarms() *os.File { return g.events }

func (g gaugeV1) read() memoryState {
	if kills, _ := fscommon.GetValueByKey(g.dir, "memory.oom_control", "oom_kill"); kills > 0 {
		return oomKilled
	}
	return withinLimit
}

type gaugeV2 struct {
	events *os.File
	group  *cgroup2.Manager
	limit  int64
}

// newGaugeV2 polls memory.events rather than using inotify, of which a user
// gets only 128 instances by default.
func newGaugeV2(group *cgroup2.Manager, dir string, limit int64) (memoryGauge, error) {
	events, err := os.Open(filepath.Join(dir, "memory.events"))
	if err != nil {
		return nil, err
	}
	return gaugeV2{events, group, limit}, nil
}

func (g gaugeV2) alarms() *os.File { return g.events }

func (g gaugeV2) read() memoryState {
	stats, err := g.group.StatFiltered(cgroup2.StatMemory | cgroup2.StatMemoryEvents)
	m := stats.GetMemory()
	switch {
	case err != nil:
		return withinLimit
	case stats.GetMemoryEvents().GetOomKill() > 0:
		return oomKilled
	case m.GetUsage() > uint64(g.limit)+m.GetActiveFile()+m.GetInactiveFile()+m.GetSlabReclaimable():
		return aboveLimit
	default:
		return withinLimit
	}
}
