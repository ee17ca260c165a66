package cgroup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"
)

var shimReady atomic.Bool

// RunShim must be the first call in main, or in TestMain. It says that the program may
// be run again by [Group.Start]. Such a process confines itself and becomes the command
// before it reaches main.
func RunShim() { shimReady.Store(true) }

// Host makes groups. It is safe for concurrent use.
type Host struct {
	// tree is nil for a host that confines nothing.
	tree   *hierarchy
	runDir string
	// prefix starts the name of each group, and is unique to this Host.
	prefix string
	serial atomic.Uint64
	// memlock is the limit that processes should inherit. Loading a v2 device
	// filter lifts this process's own.
	memlock unix.Rlimit
	// images is nil until UseContainers has succeeded.
	images *imageSource
	shims  *shimStarter
}

// Open returns a host that confines its groups, or says why it cannot. Groups
// keep their device nodes under runDir, and cannot see the rest of it.
//
// On v2, a cgroup that holds processes cannot hand limits down, so Open moves
// the caller's session into a child cgroup if nothing else shares its own.
func Open(runDir string) (*Host, error) {
	if os.Geteuid() != 0 {
		return nil, fmt.Errorf("confinement needs root, and this process runs as uid %d", os.Geteuid())
	}
	if userns.RunningInUserNS() {
		return nil, errors.New("device rules cannot be set inside a user namespace")
	}
	if admin, _ := unix.PrctlRetInt(unix.PR_CAPBSET_READ, unix.CAP_SYS_ADMIN, 0, 0, 0); admin != 1 {
		return nil, errors.New("confinement needs CAP_SYS_ADMIN, which this process has been denied")
	}
	h, err := OpenUnconfined(runDir)
	if err != nil {
		return nil, err
	}
	if h.tree, err = findHierarchy(); err != nil {
		return nil, err
	}
	h.shims.confined = true
	return h, nil
}

// OpenUnconfined returns a host that needs no privileges and enforces nothing.
// Its groups get links in place of device nodes. It tracks their processes by
// process group and by an environment variable, both of which a process can shed.
func OpenUnconfined(runDir string) (*Host, error) {
	if !shimReady.Load() {
		return nil, errors.New("cgroup.RunShim was not called at the start of main")
	}
	h := &Host{prefix: "hotbay-" + strings.ToLower(rand.Text()[:12]) + "-", shims: new(shimStarter)}
	if err := unix.Getrlimit(unix.RLIMIT_MEMLOCK, &h.memlock); err != nil {
		return nil, fmt.Errorf("read RLIMIT_MEMLOCK: %w", err)
	}
	err := os.MkdirAll(groupsDir(runDir), 0o755)
	if err == nil {
		h.runDir, err = realPath(runDir)
	}
	if err != nil {
		return nil, fmt.Errorf("prepare the run folder: %w", err)
	}
	return h, nil
}

// UseOwnTmpfs gives each confined group an empty tmpfs in place of each of these
// folders that is a tmpfs on the host. With /dev/shm comes an IPC namespace, for
// System V's shared memory. All of it is freed with the group. What a group leaves in
// the host's stays charged to the caller's cgroup, and can get the caller killed.
//
// A group's later commands then join the mounts of its first. Call it before Expect
// and NewGroup.
func (h *Host) UseOwnTmpfs(dirs ...string) { h.shims.tmpfs = slices.Clone(dirs) }

// Expect says that commands will be started. Much of each start is that of the shim, so from
// now on the host keeps one waiting, until Close or the end of this process. It does not block.
func (h *Host) Expect() { h.shims.keepOne() }

// Close ends the shim that Expect has left waiting. Groups are not affected.
func (h *Host) Close() { h.shims.close() }

// NewGroup makes an empty group that can open only the standard nodes. The
// caller must destroy it.
func (h *Host) NewGroup(user User, limits Limits) (*Group, error) {
	g := newGroup(h, h.prefix+strconv.FormatUint(h.serial.Add(1), 10), user)
	if err := g.create(limits); err != nil {
		return nil, errors.Join(fmt.Errorf("create cgroup %s: %w", g.name, err), g.Destroy(context.Background()))
	}
	return g, nil
}

// Enforcement says what a host's groups are held to.
type Enforcement struct {
	Devices, CPU, Memory, Pids bool
	// Images is true if a group can be held to an image's files.
	Images bool
}

// Enforces says what this host can enforce. A limit whose controller was not
// handed down to the caller's cgroup is left unset.
func (h *Host) Enforces() Enforcement {
	if h.tree == nil {
		return Enforcement{}
	}
	return Enforcement{Devices: true, CPU: h.tree.has(cpu), Memory: h.tree.has(memory), Pids: h.tree.has(pids), Images: h.images != nil}
}

func groupsDir(runDir string) string { return filepath.Join(runDir, "groups") }

// realPath resolves links, because the shim mounts over paths and their parents.
func realPath(path string) (string, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}
