package agent

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

const (
	cgroupRoot = "/sys/fs/cgroup"
	// cgroupName is at the top, as Mesos' --cgroups_root is. Within a service's own cgroup,
	// executors would keep systemd from starting that service again on cgroup v2.
	cgroupName = "hotbay"
	// destroyTimeout is how long the end of an executor waits for processes that SIGKILL
	// does not end. The ledger withholds their devices after that.
	destroyTimeout = 30 * time.Second
)

// container is an executor's process, and all that it has started. It is stored.
type container struct {
	Sandbox string `json:"sandbox"`
	// A process is known by its pid together with the boot and the time of its start.
	PID     int    `json:"pid"`
	Boot    string `json:"boot"`
	Started string `json:"started"`
	// Cgroups has one folder for each hierarchy. Unified is true for cgroup v2.
	Cgroups []string `json:"cgroups,omitempty"`
	Unified bool     `json:"unified,omitzero"`
}

func newContainer(pid int, sandbox string, withCgroups bool) container {
	c := container{Sandbox: sandbox, PID: pid, Boot: bootID(), Started: startTime(pid)}
	if withCgroups {
		var mounts []string
		mounts, c.Unified = hierarchies()
		for _, mount := range mounts {
			c.Cgroups = append(c.Cgroups, filepath.Join(mount, cgroupName, filepath.Base(sandbox)))
		}
	}
	return c
}

// hierarchies are those that the executor will use. A hybrid host counts as v1.
func hierarchies() (mounts []string, unified bool) {
	is := func(dir string, magic int64) bool {
		var stat unix.Statfs_t
		return unix.Statfs(dir, &stat) == nil && int64(stat.Type) == magic //nolint:unconvert // its type depends on the architecture
	}
	if is(cgroupRoot+"/devices", unix.CGROUP_SUPER_MAGIC) {
		for _, controller := range []string{"devices", "cpu", "memory", "pids"} {
			if dir := filepath.Join(cgroupRoot, controller); is(dir, unix.CGROUP_SUPER_MAGIC) {
				mounts = append(mounts, dir)
			}
		}
		return mounts, false
	}
	for _, dir := range []string{cgroupRoot, cgroupRoot + "/unified"} {
		if is(dir, unix.CGROUP2_SUPER_MAGIC) {
			return []string{dir}, true
		}
	}
	return nil, false
}

// create moves the process into its cgroups. On v2 it goes in ID/leaf, as under Mesos.
func (c container) create() error {
	for _, dir := range c.Cgroups {
		leaf := dir
		if c.Unified {
			leaf = filepath.Join(dir, "leaf")
		}
		if err := os.MkdirAll(leaf, 0o755); err != nil {
			return fmt.Errorf("make its cgroup: %w", err)
		}
		if parent := filepath.Dir(dir); c.Unified {
			delegate(filepath.Dir(parent))
			delegate(parent)
		}
		if err := cgroups.WriteCgroupProc(leaf, c.PID); err != nil {
			return err
		}
	}
	return nil
}

// delegate hands down what it can. The executor reports each limit that it lacks.
func delegate(dir string) {
	// Only the real root lacks cgroup.type, and only that may have both processes and controllers.
	if _, err := os.Stat(filepath.Join(dir, "cgroup.type")); err == nil {
		if pids, _ := cgroups.GetPids(dir); len(pids) > 0 {
			return
		}
	}
	for _, controller := range []string{"+cpu", "+memory", "+pids"} {
		_ = cgroups.WriteFile(dir, "cgroup.subtree_control", controller)
	}
}

// isRunning is false for a zombie, and for another process that has got the pid.
func (c container) isRunning() bool {
	return c.Boot == bootID() && c.Started != "" && c.Started == startTime(c.PID)
}

// destroy kills what the executor has left, and starts the time for which its sandbox is
// kept. Its session's id may be another's by now, unless it has only just ended.
func (c container) destroy(justEnded bool) (err error) {
	if justEnded {
		killSession(c.PID)
	}
	for _, dir := range c.Cgroups {
		err = cmp.Or(err, removeCgroup(dir))
	}
	_ = os.Chtimes(c.Sandbox, time.Time{}, time.Now()) // it may have been removed
	return err
}

func removeCgroup(dir string) error {
	for giveUp := time.Now().Add(destroyTimeout); ; time.Sleep(10 * time.Millisecond) {
		pids, _ := cgroups.GetAllPids(dir) // the removal tells
		for _, pid := range pids {
			if pid > 0 {
				_ = unix.Kill(pid, unix.SIGKILL) // it may have exited
			}
		}
		if err := cgroups.RemovePath(dir); err == nil || errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if time.Now().After(giveUp) {
			return err
		}
	}
}

// killSession misses a process that has started a session of its own.
func killSession(leader int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if session, err := unix.Getsid(pid); err == nil && session == leader {
				_ = unix.Kill(pid, unix.SIGKILL) // it may have exited
			}
		}
	}
}

// startTime is "" for a process that has exited.
func startTime(pid int) string {
	const state, started = 0, 19 // counted from after the program's name
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= started || fields[state] == "Z" {
		return ""
	}
	return fields[started]
}

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(bytes.TrimSpace(id))
})
