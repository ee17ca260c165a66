package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/opencontainers/cgroups"
	_ "github.com/opencontainers/cgroups/devices" // provides DevicesSetV1 and DevicesSetV2
	"github.com/opencontainers/cgroups/devices/config"
	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/cgroup/internal/shim"
)

// Device is a node that a group may read and write.
type Device struct {
	// Name is a relative path, such as "card7/tty0". See [Group.DevicePath].
	Name string
	// HostPath is where the host has the node. A process finds its own copy there too:
	// from its start, or else a moment after [Group.SetDevices].
	HostPath     string
	Block        bool
	Major, Minor uint32
	// Instance, if set, is any text that changes when the host's node is made anew.
	Instance string
	// Link, if set, is like Name, for a link to HostPath.
	Link string
}

// ErrDeniedAbove means that the caller's own cgroup may not use a device, so
// that no group below it can.
var ErrDeniedAbove = errors.New("the device rules of a parent cgroup deny it")

const ptyMajor = 136

// standardRules allow null, zero, full, random, urandom, tty, ptmx and ptys.
var standardRules = [][2]int64{{1, 3}, {1, 5}, {1, 7}, {1, 8}, {1, 9}, {5, 0}, {5, 2}, {ptyMajor, config.Wildcard}}

// deviceSet is a group's device nodes, and the rules that allow them.
type deviceSet struct {
	// tree is nil when the host confines nothing.
	tree *hierarchy
	user User
	// hostDir has the nodes. The group's processes see it at groupDir. New nodes are made in stagingDir.
	hostDir, groupDir, stagingDir string

	mu      sync.Mutex
	devices []Device
	// generation counts their changes.
	generation int
}

func (s *deviceSet) hostPath(name string) string  { return filepath.Join(s.hostDir, name) }
func (s *deviceSet) groupPath(name string) string { return filepath.Join(s.groupDir, name) }

func (s *deviceSet) replace(devices []Device) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.devices, devices) {
		s.generation++
	}
	// New nodes wait out of sight until the rules allow them, so that a
	// process that is watching for one can open it as soon as it appears.
	staged := map[string]string{}
	for i, d := range devices {
		if !slices.Contains(s.devices, d) {
			staged[d.Name] = filepath.Join(s.stagingDir, "node"+strconv.Itoa(i))
			if err := s.makeNode(staged[d.Name], d); err != nil {
				return fmt.Errorf("grant %s: %w", d.HostPath, err)
			}
			if filepath.IsLocal(d.Link) {
				staged[d.Link] = staged[d.Name] + "-link"
				if err := cmp.Or(removeIfThere(staged[d.Link]), os.Symlink(d.HostPath, staged[d.Link])); err != nil {
					return err
				}
			}
		}
	}
	if s.tree != nil {
		if err := setRules(s.tree, devices); err != nil {
			return err
		}
	}
	// Revoking must work on a read-only disk. The rules refuse a node that is left
	// there, and it goes with the next grant, which may be of its number.
	if err := s.removeNodesBut(devices); err != nil && len(staged) > 0 {
		return err
	}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(staged))) { // so NAME.host is there before NAME
		path, target := staged[name], s.hostPath(name)
		if err := makeDirs(s.hostDir, filepath.Dir(target)); err != nil {
			return err
		}
		if err := os.Rename(path, target); err != nil {
			return err
		}
	}
	s.devices = slices.Clone(devices)
	return nil
}

func (s *deviceSet) restore() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tree == nil {
		return nil
	}
	var allowed []Device
	var denied []string
	for _, d := range s.devices {
		if s.canCopy(d) && errors.Is(unix.Access(s.hostPath(d.Name), unix.R_OK|unix.W_OK), unix.EPERM) {
			denied = append(denied, d.HostPath)
		} else {
			allowed = append(allowed, d)
		}
	}
	var err error
	if !s.tree.unified {
		err = setRules(s.tree, allowed)
	}
	if denied != nil {
		return fmt.Errorf("%s: %w", strings.Join(denied, ", "), ErrDeniedAbove)
	}
	return err
}

// paths lists where else than in its view the group finds its nodes: at the host's paths. For
// an image it adds those of image.nodePaths, udevd's links, and the ptys that the host knows
// by a link.
func (s *deviceSet) paths(image *groupImage) shim.Paths {
	s.mu.Lock()
	defer s.mu.Unlock()
	var nodes, aliases, terminals []shim.Node
	var links []shim.Link
	for _, d := range s.devices {
		node := shim.Node{Own: s.groupPath(d.Name), Host: d.HostPath, Block: d.Block, Number: unix.Mkdev(d.Major, d.Minor)}
		if s.canCopy(d) {
			nodes = append(nodes, node)
		}
		if image == nil {
			continue
		}
		if path, has := image.nodePaths[d.HostPath]; has && s.canCopy(d) {
			node.Host = path
			aliases = append(aliases, node)
		} else if pty := fmt.Sprint("/dev/pts/", d.Minor); !s.canCopy(d) && d.HostPath != pty {
			terminals = append(terminals, shim.Node{Own: pty, Host: d.HostPath})
		}
		links = append(links, udevLinks(d)...)
	}
	return shim.Paths{Nodes: slices.Concat(nodes, aliases, terminals), Links: links, Generation: s.generation}
}

func (s *deviceSet) removeNodesBut(kept []Device) error {
	return filepath.WalkDir(s.hostDir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil || entry.IsDir() || slices.ContainsFunc(kept, func(d Device) bool { return s.hostPath(d.Name) == path || s.hostPath(d.Link) == path }):
			return err
		default:
			return removeIfThere(path)
		}
	})
}

// canCopy is false where the group gets a link in place of a node: a pty works only inside devpts.
func (s *deviceSet) canCopy(d Device) bool { return s.tree != nil && (d.Block || d.Major != ptyMajor) }

// makeNode gives the group's user a node of their own, so that the host's keeps
// its owner and mode.
func (s *deviceSet) makeNode(path string, d Device) error {
	if !filepath.IsLocal(d.Name) {
		return fmt.Errorf("its name %q is not a relative path", d.Name)
	}
	if err := removeIfThere(path); err != nil {
		return err
	}
	if s.tree == nil {
		return os.Symlink(d.HostPath, path)
	}
	if !s.canCopy(d) {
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
	return os.Chown(path, s.user.UID, s.user.GID)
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
