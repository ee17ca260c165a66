// Package incontainer finds out which flags are missing from the command that
// has started the container in which this process runs. It also lets a container
// that Mesos has started grow with its tasks.
package incontainer

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Needs are what a container must have of its host.
type Needs struct {
	RunDir, StateDir string
	// WorkDir is the agent's. It may be empty.
	WorkDir   string
	Isolation bool
}

// Check returns an error for each missing flag, which starts with that flag. It
// returns none outside a container of Docker's or Podman's, and changes nothing.
func Check(needs Needs) []error {
	if unix.Access("/.dockerenv", unix.F_OK) != nil && unix.Access("/run/.containerenv", unix.F_OK) != nil {
		return nil
	}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return []error{fmt.Errorf("cannot tell what this container has mounted: %w", err)}
	}
	// The kernel's first namespaces have fixed numbers.
	const hostPids, hostCgroups = "pid:[4026531836]", "cgroup:[4026531835]"
	pids, _ := os.Readlink("/proc/self/ns/pid")
	cgroups, _ := os.Readlink("/proc/self/ns/cgroup")
	admin, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_ADMIN, 0, 0, 0)
	needs.RunDir, needs.StateDir, needs.WorkDir = realPath(needs.RunDir), realPath(needs.StateDir), realPath(needs.WorkDir)
	return view{mounts: mounts, ownPids: pids != hostPids, ownCgroups: cgroups != hostCgroups, privileged: admin == 1}.check(needs)
}

// WorkDirOf returns the work folder of the agent that has made a sandbox.
func WorkDirOf(sandbox string) string {
	dir, _, _ := strings.Cut(sandbox, "/slaves/")
	dir, _, _ = strings.Cut(dir, "/executors/")
	return dir
}

// realPath resolves links in as much of a path as exists.
func realPath(path string) string {
	if !filepath.IsAbs(path) || path == "/" {
		return path
	} else if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}

// view is what a process can tell of its surroundings.
type view struct {
	mounts                          []*mountinfo.Info
	ownPids, ownCgroups, privileged bool
}

func (v view) check(needs Needs) (missing []error) {
	root := v.mountOf("/")
	// A host that was installed from an image has the runtime's mark too.
	if !v.ownPids && root.FSType != "overlay" && !isFolder(root) {
		return nil
	}
	lacks := func(flag, result string) {
		missing = append(missing, fmt.Errorf("%s is missing from this container, so %s", flag, result))
	}
	// An agent may have mounted a folder of the container on itself.
	isOwn := func(m *mountinfo.Info) bool { return m == root || m.FSType == "overlay" && m.Minor == root.Minor }
	volume := func(dir string) string { return "-v " + dir + ":" + dir }

	if v.mountOf("/dev").FSType != "devtmpfs" {
		lacks(volume("/dev"), "a card that is plugged in later has no node under /dev, where glob classes, plug-ins and most programs look")
	}
	if isOwn(v.mountOf(needs.RunDir)) {
		lacks(volume(needs.RunDir), "it has a ledger of its own, and may give out a device that another container or the host has given out")
	}
	if isOwn(v.mountOf(needs.StateDir)) {
		lacks(volume(needs.StateDir), "it does not have the host's reservations and cordons, and loses its own when it is replaced")
	}
	if work := v.mountOf(needs.WorkDir); needs.WorkDir != "" && (isOwn(work) || isMoved(work)) {
		lacks(volume(needs.WorkDir), "the paths of sandboxes that the agent gives to a container runtime, and to people, do not exist on the host")
	}
	if !needs.Isolation {
		return missing
	}
	const unreaped = "the devices of an executor that has died in another container stay unknown"
	if !v.privileged {
		lacks("--privileged", "tasks cannot be isolated")
	}
	if v.ownCgroups {
		lacks("--cgroupns=host", unreaped)
	} else if !v.seesAllCgroups() {
		lacks(volume(cgroupRoot), unreaped)
	}
	return missing
}

const cgroupRoot = "/sys/fs/cgroup"

func (v view) seesAllCgroups() bool {
	m := v.mountOf(cgroupRoot + "/devices")
	return strings.HasPrefix(m.FSType, "cgroup") && m.Root == "/"
}

// mountOf returns the mount that has a path: the last that is at it or above it.
func (v view) mountOf(path string) *mountinfo.Info {
	root := new(mountinfo.Info)
	for _, m := range slices.Backward(v.mounts) {
		if m.Mountpoint == "/" {
			root = m // it is not always listed before those that are on it
		} else if strings.HasPrefix(path+"/", m.Mountpoint+"/") {
			return m
		}
	}
	return root
}

// origin is the path of what is mounted, within its file system or subvolume.
func origin(m *mountinfo.Info) string {
	for option := range strings.SplitSeq(m.VFSOptions, ",") {
		if subvolume, is := strings.CutPrefix(option, "subvol="); is {
			return filepath.Join("/", strings.TrimPrefix(m.Root, subvolume))
		}
	}
	return m.Root
}

func isFolder(m *mountinfo.Info) bool { return origin(m) != "/" }

// isMoved finds a folder that has another path on the host. Where the host has
// mounted the file system cannot be seen, so only the ends are compared.
func isMoved(m *mountinfo.Info) bool {
	return isFolder(m) && !strings.HasSuffix(m.Mountpoint, origin(m))
}
