package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/cgroups"
	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

type controller string

const (
	devices controller = "devices"
	cpu     controller = "cpu"
	memory  controller = "memory"
	pids    controller = "pids"
	// cpuacct has a place only on v1, and only where it is not mounted with cpu.
	cpuacct controller = "cpuacct"
)

var limitControllers = []controller{cpu, memory, pids}

// place is a cgroup: a path below the mount point of a hierarchy.
type place struct {
	mount, path string
}

func (p place) dir() string { return filepath.Join(p.mount, p.path) }

// hierarchy is one cgroup in each controller that is available. On v2 they are
// all the same place.
type hierarchy struct {
	unified bool
	places  map[controller]place
}

func (h *hierarchy) has(c controller) bool {
	_, ok := h.places[c]
	return ok
}

func (h *hierarchy) dir(c controller) string { return h.places[c].dir() }

// dirs lists each folder once.
func (h *hierarchy) dirs() []string {
	var dirs []string
	for _, p := range h.places {
		dirs = append(dirs, p.dir())
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

func (h *hierarchy) child(name string) *hierarchy {
	child := &hierarchy{unified: h.unified, places: map[controller]place{}}
	for c, p := range h.places {
		child.places[c] = place{p.mount, filepath.Join(p.path, name)}
	}
	return child
}

// findHierarchy finds the cgroups in which this process makes its groups. A
// hybrid host counts as v1 if its devices controller is there.
func findHierarchy() (*hierarchy, error) {
	own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return nil, err
	}
	h := &hierarchy{places: map[controller]place{}}
	for _, c := range append(limitControllers, devices, cpuacct) {
		if p, ok := locate(mounts, filepath.Join(cgroupRoot, string(c)), "cgroup", own[string(c)]); ok {
			h.places[c] = p
		}
	}
	if h.has(cpu) && exists(h.dir(cpu), "cpuacct.usage") {
		delete(h.places, cpuacct)
	}
	if h.has(devices) {
		return h, nil
	}
	for _, mount := range []string{cgroupRoot, cgroupRoot + "/unified"} {
		if p, ok := locate(mounts, mount, "cgroup2", own[""]); ok {
			if container, found := agentContainer(p); found {
				p = container
			}
			h = &hierarchy{unified: true, places: map[controller]place{devices: p}}
			for _, c := range delegate(p.dir()) {
				h.places[c] = p
			}
			return h, nil
		}
	}
	return nil, fmt.Errorf("this process's cgroup is not writable under %s, on v2 or in v1's devices controller", cgroupRoot)
}

// agentContainer returns the container around a v2 cgroup, if that is where a Mesos
// agent has put the caller: ROOT/CONTAINER_ID/leaf. The agent's limits and device
// rules are on the container, so groups may stand beside the leaf.
//
// They must not be below it. An agent that restarts takes each cgroup that it finds
// for a nested container, and gives up unless it can make that container's cgroup.
// For CONTAINER_ID/NAME, that is CONTAINER_ID/mesos/NAME: it makes this decoy, destroys
// it, and leaves the group alone. So all it needs is the folder "mesos", which it takes
// for the container itself and keeps. Below the leaf, each restart would use up the
// folders that the next one needs.
func agentContainer(own place) (place, bool) {
	if inLeaf, _ := regexp.MatchString(`/[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/leaf$`, own.path); !inLeaf {
		return place{}, false
	}
	container := place{own.mount, filepath.Dir(own.path)}
	return container, os.MkdirAll(filepath.Join(container.dir(), "mesos"), 0o755) == nil
}

// locate finds a cgroup, named as in /proc/self/cgroup, below a mount point.
// In a container the mount may show only part of the hierarchy.
func locate(mounts []*mountinfo.Info, mount, fsType, cgroup string) (place, bool) {
	point, err := filepath.EvalSymlinks(mount)
	var stat unix.Stat_t
	if err != nil || unix.Stat(point, &stat) != nil {
		return place{}, false
	}
	for _, m := range slices.Backward(mounts) {
		if m.Mountpoint != point || m.FSType != fsType || unix.Mkdev(uint32(m.Major), uint32(m.Minor)) != stat.Dev {
			continue
		}
		rel, err := filepath.Rel(m.Root, cgroup)
		p := place{mount, filepath.Join("/", rel)}
		return p, err == nil && filepath.IsLocal(rel) && unix.Access(p.dir(), unix.W_OK) == nil
	}
	return place{}, false
}

// delegate enables, for the children of a v2 cgroup, as many limit controllers as it
// can, and returns them. It never writes above that cgroup.
func delegate(dir string) []controller {
	available, err := cgroups.ReadFile(dir, "cgroup.controllers")
	if err != nil {
		return nil
	}
	wanted := slices.DeleteFunc(slices.Clone(limitControllers), func(c controller) bool {
		return !slices.Contains(strings.Fields(available), string(c))
	})
	// Only the root lacks cgroup.type, and only it may keep its processes.
	// Elsewhere, enabling cpu or pids beside them would make the children
	// threaded, and no process could join those.
	if _, err := os.Stat(filepath.Join(dir, "cgroup.type")); len(wanted) == 0 || err == nil && !evacuate(dir) {
		return nil
	}
	return slices.DeleteFunc(wanted, func(c controller) bool {
		return cgroups.WriteFile(dir, "cgroup.subtree_control", "+"+string(c)) != nil
	})
}

// evacuate moves every process of a v2 cgroup into a child, provided that they
// are all in our session.
func evacuate(dir string) bool {
	procs, err := cgroups.GetPids(dir)
	if err != nil {
		return false
	}
	if len(procs) == 0 {
		return true
	}
	ours, _ := unix.Getsid(0)
	if slices.ContainsFunc(procs, func(pid int) bool {
		session, err := unix.Getsid(pid)
		return pid == 0 || err == nil && session != ours
	}) {
		return false
	}
	child := filepath.Join(dir, "supervisor")
	if os.MkdirAll(child, 0o755) != nil {
		return false
	}
	for _, pid := range procs {
		_ = cgroups.WriteFile(child, "cgroup.procs", strconv.Itoa(pid)) // it may have exited
	}
	left, err := cgroups.GetPids(dir)
	return err == nil && len(left) == 0
}
