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

func newContainer(pid int, sandbox string, withCgroups bool) (container, error) {
	c := container{Sandbox: sandbox, PID: pid}
	var err error
	if c.Boot, c.Started, err = identify(pid); err != nil {
		return c, err
	}
	if withCgroups {
		var mounts []string
		mounts, c.Unified = hierarchies()
		for _, mount := range mounts {
			c.Cgroups = append(c.Cgroups, filepath.Join(mount, cgroupName, filepath.Base(sandbox)))
		}
	}
	return c, nil
}

// hierarchies are those that the executor will use, and on v1 those by which systemd would
// take it for a part of our own session or service. A hybrid host counts as v1.
func hierarchies() (mounts []string, unified bool) {
	is := func(dir string, magic int64) bool {
		var stat unix.Statfs_t
		return unix.Statfs(dir, &stat) == nil && int64(stat.Type) == magic //nolint:unconvert // its type depends on the architecture
	}
	if is(cgroupRoot+"/devices", unix.CGROUP_SUPER_MAGIC) {
		for _, controller := range []string{"devices", "cpu", "cpuacct", "memory", "pids", "systemd", "unified"} {
			if dir := filepath.Join(cgroupRoot, controller); is(dir, unix.CGROUP_SUPER_MAGIC) || is(dir, unix.CGROUP2_SUPER_MAGIC) {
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

// hasEnded is true for a zombie, and if another process has got the pid. In doubt it is false.
func (c container) hasEnded() bool {
	boot, started, err := identify(c.PID)
	return err == nil && (boot != c.Boot || started != c.Started || started == "")
}

// destroy kills what the executor has left, and starts the time for which its sandbox is
// kept. Its session's id may be another's by now, unless it has only just ended.
func (c container) destroy(justEnded bool) (err error) {
	if _, successor, unknown := identify(c.PID); justEnded && c.Cgroups == nil && successor == "" && unknown == nil {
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

// identify returns the boot's id, and when a process has started. That is "" if it has exited.
func identify(pid int) (boot, started string, _ error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return "", "", err
	}
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ESRCH) {
		return "", "", err
	}
	const state, startTime = 0, 19 // counted from after the program's name
	if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > startTime && fields[state] != "Z" {
		started = fields[startTime]
	}
	return string(bytes.TrimSpace(id)), started, nil
}
