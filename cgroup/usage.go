package cgroup

import (
	"bytes"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/opencontainers/cgroups/fscommon"
)

// Usage is what a group's processes use.
type Usage struct {
	// CPU is their user and system time so far.
	CPU time.Duration
	// Memory is in bytes, and leaves out page cache that has not been used lately.
	// PeakMemory includes that.
	Memory, PeakMemory int64
}

// Usage measures the group. Call it just before Destroy for the totals. Afterwards it
// adds only what the kernel tells of the commands that were killed.
//
// What no cgroup counts is added up from the processes. That misses the time of an
// orphan that has exited, and a peak that several processes reach between two calls.
func (g *Group) Usage() Usage {
	var now Usage
	var counts counting
	if g.tree != nil {
		now.CPU, counts.cpu = g.tree.cpuTime()
		now.Memory, now.PeakMemory, counts.memory = g.tree.memoryUse()
		counts.peak = now.PeakMemory > 0
	}
	if counts = g.meter.learn(counts); !counts.cpu || !counts.peak {
		added := g.meter.addUp(g.members())
		if !counts.cpu {
			now.CPU = added.CPU
		}
		if !counts.memory {
			now.Memory = added.Memory
		}
		if !counts.peak {
			now.PeakMemory = added.PeakMemory
		}
	}
	return g.meter.record(now)
}

// counting says which parts of a [Usage] the cgroups count.
type counting struct{ cpu, memory, peak bool }

func (h *hierarchy) cpuTime() (_ time.Duration, counted bool) {
	if h.unified {
		micros, err := fscommon.GetValueByKey(h.dir(devices), "cpu.stat", "usage_usec")
		return time.Duration(micros) * time.Microsecond, err == nil
	}
	for _, c := range []controller{cpuacct, cpu} {
		if h.has(c) {
			nanos, err := fscommon.GetCgroupParamUint(h.dir(c), "cpuacct.usage")
			return time.Duration(nanos), err == nil
		}
	}
	return 0, false
}

// memoryUse has no peak on v2 before Linux 5.19.
func (h *hierarchy) memoryUse() (now, peak int64, counted bool) {
	if !h.has(memory) {
		return 0, 0, false
	}
	nowFile, peakFile, inactiveKey := "memory.usage_in_bytes", "memory.max_usage_in_bytes", "total_inactive_file"
	if h.unified {
		nowFile, peakFile, inactiveKey = "memory.current", "memory.peak", "inactive_file"
	}
	dir := h.dir(memory)
	used, err := fscommon.GetCgroupParamUint(dir, nowFile)
	most, _ := fscommon.GetCgroupParamUint(dir, peakFile)
	inactive, _ := fscommon.GetValueByKey(dir, "memory.stat", inactiveKey)
	return int64(used - min(inactive, used)), int64(most), err == nil
}

// meter remembers what a group's processes no longer show.
type meter struct {
	mu sync.Mutex
	// exited is of the commands that have been reaped, with the children that they had waited for.
	exited Usage
	// highest keeps the totals from falling.
	highest Usage
	counts  counting
}

// learn returns all that the cgroups have ever counted, since their files go with them. The
// kernel's peak for a command would be a poor substitute: it includes the shim and its parent.
func (m *meter) learn(now counting) counting {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts = counting{m.counts.cpu || now.cpu, m.counts.memory || now.memory, m.counts.peak || now.peak}
	return m.counts
}

func (m *meter) noteExit(used *syscall.Rusage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.exited.CPU += time.Duration(used.Utime.Nano() + used.Stime.Nano())
	m.exited.PeakMemory = max(m.exited.PeakMemory, int64(used.Maxrss)<<10) //nolint:unconvert // its type depends on the architecture
}

// discount leaves out the time that a shim has used before it became the group's.
func (m *meter) discount(used time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.exited.CPU -= used
}

func (m *meter) addUp(group members) Usage {
	m.mu.Lock()
	sum := m.exited
	m.mu.Unlock()
	pids, _ := group.list() // a group that cannot be listed shows only what has exited
	for _, pid := range pids {
		cpuTime, resident := processUse(pid)
		sum.CPU += cpuTime
		sum.Memory += resident
	}
	return sum
}

func (m *meter) record(now Usage) Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.highest = Usage{CPU: max(m.highest.CPU, now.CPU), Memory: now.Memory, PeakMemory: max(m.highest.PeakMemory, now.PeakMemory, now.Memory)}
	return m.highest
}

// processUse counts the children that the process has waited for. It is zero for one that is gone.
func processUse(pid int) (cpuTime time.Duration, resident int64) {
	const (
		tick = 10 * time.Millisecond
		// These count from after the program's name.
		firstTime, lastTime, residentPages = 11, 14, 21
	)
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= residentPages {
		return 0, 0
	}
	for _, field := range fields[firstTime : lastTime+1] {
		ticks, _ := strconv.ParseInt(field, 10, 64)
		cpuTime += time.Duration(ticks) * tick
	}
	pages, _ := strconv.ParseInt(fields[residentPages], 10, 64)
	return cpuTime, pages * int64(os.Getpagesize())
}
