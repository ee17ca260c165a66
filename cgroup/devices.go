package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/cgroups"
	_ "github.com/opencontainers/cgroups/devices" // provides DevicesSetV1 and DevicesSetV2
	"github.com/opencontainers/cgroups/devices/config"
	"golang.org/x/sys/unix"
)

// Device is a node that a group may read and write.
type Device struct {
	// Name is a relative path, such as "card7/tty0". See [Group.DevicePath].
	Name string
	// HostPath is where the host has the node. A process finds its own copy
	// there too, as long as the host's node from its start stays.
	HostPath     string
	Block        bool
	Major, Minor uint32
}

// ErrDeniedAbove means that the caller's own cgroup may not use a device, so
// that no group below it can.
var ErrDeniedAbove = errors.New("the device rules of a parent cgroup deny it")

const ptyMajor = 136

// standardRules allow null, zero, full, random, urandom, tty, ptmx and ptys.
var standardRules = [][2]int64{{1, 3}, {1, 5}, {1, 7}, {1, 8}, {1, 9}, {5, 0}, {5, 2}, {ptyMajor, config.Wildcard}}

// DevicePath is where the group's processes find the device of that name.
func (g *Group) DevicePath(name string) string {
	if g.tree == nil {
		return g.nodePath(name)
	}
	return filepath.Join(g.host.runDir, "devices", name)
}

// nodePath is DevicePath as the host sees it.
func (g *Group) nodePath(name string) string { return filepath.Join(g.viewDir(), "devices", name) }

// SetDevices replaces the group's devices, also while it runs. Those that stay
// are never interrupted. Taking one away closes no descriptor that is open.
func (g *Group) SetDevices(devices []Device) error {
	g.mu.Lock()
	defer g.mu.Unlock()

	// New nodes wait out of sight until the rules allow them, so that a
	// process that is watching for one can open it as soon as it appears.
	staged := map[string]string{}
	for i, d := range devices {
		if !slices.Contains(g.devices, d) {
			staged[d.Name] = filepath.Join(g.dir(), "node"+strconv.Itoa(i))
			if err := g.makeNode(staged[d.Name], d); err != nil {
				return fmt.Errorf("grant %s: %w", d.HostPath, err)
			}
		}
	}
	if g.tree != nil {
		if err := setRules(g.tree, devices); err != nil {
			return err
		}
	}
	// Revoking must work on a read-only disk. The rules refuse a node that is left
	// there, and it goes with the next grant, which may be of its number.
	if err := g.removeNodesBut(devices); err != nil && len(staged) > 0 {
		return err
	}
	for name, path := range staged {
		target := g.nodePath(name)
		if err := makeDirs(g.nodePath(""), filepath.Dir(target)); err != nil {
			return err
		}
		if err := os.Rename(path, target); err != nil {
			return err
		}
	}
	g.devices = slices.Clone(devices)
	return nil
}

// RestoreDevices gives the group back what a parent cgroup has taken from it. On v1, a
// parent's denial removes the rule from all its children, and lifting the denial does
// not put it back. While a parent denies a device, the error is [ErrDeniedAbove].
func (g *Group) RestoreDevices() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.tree == nil {
		return nil
	}
	var allowed []Device
	var denied []string
	for _, d := range g.devices {
		if g.copied(d) && errors.Is(unix.Access(g.nodePath(d.Name), unix.R_OK|unix.W_OK), unix.EPERM) {
			denied = append(denied, d.HostPath)
		} else {
			allowed = append(allowed, d)
		}
	}
	var err error
	if !g.tree.unified {
		err = setRules(g.tree, allowed)
	}
	if denied != nil {
		return fmt.Errorf("%s: %w", strings.Join(denied, ", "), ErrDeniedAbove)
	}
	return err
}

func (g *Group) removeNodesBut(kept []Device) error {
	return filepath.WalkDir(g.nodePath(""), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || entry.IsDir() || slices.ContainsFunc(kept, func(d Device) bool { return g.nodePath(d.Name) == path }):
			return err
		default:
			return removeIfThere(path)
		}
	})
}

// copied is false where a link must do: a pty works only inside devpts.
func (g *Group) copied(d Device) bool { return g.tree != nil && (d.Block || d.Major != ptyMajor) }

// makeNode gives the group's user a node of their own, so that the host's keeps
// its owner and mode.
func (g *Group) makeNode(path string, d Device) error {
	if !filepath.IsLocal(d.Name) {
		return fmt.Errorf("its name %q is not a relative path", d.Name)
	}
	if err := removeIfThere(path); err != nil {
		return err
	}
	if g.tree == nil {
		return os.Symlink(d.HostPath, path)
	}
	if !g.copied(d) {
		// The host may know it by a link in /tmp, which the group may not see.
		target, _ := filepath.EvalSymlinks(d.HostPath)
		return os.Symlink(cmp.Or(target, d.HostPath), path)
	}
	kind := uint32(unix.S_IFCHR)
	if d.Block {
		kind = unix.S_IFBLK
	}
	err := unix.Mknod(path, kind|0o600, int(unix.Mkdev(d.Major, d.Minor)))
	if err == nil {
		// On v2 a parent's denial would show only when the process opens the
		// node. access(2) consults the same rules, and leaves the card alone.
		err = unix.Access(path, unix.R_OK|unix.W_OK)
	}
	if errors.Is(err, unix.EPERM) {
		return ErrDeniedAbove
	} else if err != nil {
		return &fs.PathError{Op: "mknod", Path: path, Err: err}
	}
	return os.Chown(path, g.user.UID, g.user.GID)
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// setRules denies everything but the standard nodes and the given ones. It uses
// opencontainers/cgroups, which changes v1 rules by their difference and
// replaces the v2 filter in one step. containerd/cgroups does neither.
func setRules(h *hierarchy, allowed []Device) error {
	rules := []*config.Rule{{Type: config.WildcardDevice, Major: config.Wildcard, Minor: config.Wildcard, Permissions: "rwm"}}
	allow := func(kind config.Type, major, minor int64) {
		rules = append(rules, &config.Rule{Type: kind, Major: major, Minor: minor, Permissions: "rw", Allow: true})
	}
	for _, number := range standardRules {
		allow(config.CharDevice, number[0], number[1])
	}
	for _, d := range allowed {
		kind := config.CharDevice
		if d.Block {
			kind = config.BlockDevice
		}
		allow(kind, int64(d.Major), int64(d.Minor))
	}
	set := cgroups.DevicesSetV1
	if h.unified {
		set = cgroups.DevicesSetV2
	}
	if err := set(h.dir(devices), &cgroups.Resources{Devices: rules}); err != nil {
		if !h.unified && errors.Is(err, unix.EPERM) {
			err = fmt.Errorf("%w: %w", err, ErrDeniedAbove)
		}
		return fmt.Errorf("set device rules: %w", err)
	}
	return nil
}
