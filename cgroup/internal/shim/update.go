package shim

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Update changes the paths in the namespaces that a shim was started beside. That shim
// stays root, outside the cgroup, and exits.
type Update struct {
	Before, After Paths
	InImage       bool
}

// Either has the paths that may be there after an update has failed.
func (u Update) Either() Paths {
	either := Paths{Nodes: slices.Clone(u.Before.Nodes), Links: slices.Clone(u.Before.Links), Generation: -1}
	either.Nodes = append(either.Nodes, without(u.After.Nodes, u.Before.Nodes)...)
	either.Links = append(either.Links, without(u.After.Links, u.Before.Links)...)
	return either
}

func without[T comparable](all, others []T) []T {
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool { return slices.Contains(others, item) })
}

func (p Plan) update() error {
	u := p.Update
	unix.Umask(0)
	if err := enterMounts(mountFD); err != nil {
		return os.NewSyscallError("enter the task's namespaces", err)
	} else if !u.InImage {
		return coverAll(u.After.Nodes)
	}
	dev, err := openDev("/")
	if err != nil {
		return err
	}
	defer dev.Close()
	for _, link := range without(u.Before.Links, u.After.Links) {
		err = errors.Join(err, dev.at(link.Path, remove))
	}
	for _, node := range without(u.Before.Nodes, u.After.Nodes) {
		err = errors.Join(err, dev.at(node.Host, remove))
	}
	for _, node := range u.After.Nodes {
		err = errors.Join(err, dev.addNode(node, p.UID, p.GID))
		if node.IsUSB() {
			err = errors.Join(err, cover(node))
		}
	}
	return errors.Join(err, dev.addLinks(u.After.Links))
}

// USBFolder is where libusb looks. An image with a USB device gets the host's, in which only
// its own nodes can be opened. A node must be there from the first moment: libusb forgets
// a device whose node is missing, but not one that it is denied.
const USBFolder = "/dev/bus/usb"

// IsUSB reports whether the host has the node in [USBFolder].
func (n Node) IsUSB() bool { return strings.HasPrefix(n.Host, USBFolder+"/") }

func coverAll(nodes []Node) (err error) {
	for _, node := range nodes {
		err = errors.Join(err, cover(node))
	}
	return err
}

// devFolder is an image's own /dev. A root task can write there, so no link leads out of it.
type devFolder struct{ *os.Root }

func openDev(image string) (devFolder, error) {
	root, err := os.OpenRoot(image)
	if err != nil {
		return devFolder{}, err
	}
	defer root.Close()
	dev, err := root.OpenRoot("dev")
	return devFolder{dev}, err
}

// at calls change with a path's folder, which it makes if need be. It passes over a path that
// is not on the folder's own file system.
func (d devFolder) at(path string, change func(dir int, name string) error) error {
	local, inside := strings.CutPrefix(path, "/dev/")
	if !inside || !d.isOwn(filepath.Dir(local)) {
		return nil
	} else if err := d.MkdirAll(filepath.Dir(local), 0o755); err != nil {
		return err
	}
	dir, err := d.OpenFile(filepath.Dir(local), os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := change(int(dir.Fd()), filepath.Base(local)); err != nil {
		return &fs.PathError{Op: "update", Path: path, Err: err}
	}
	return nil
}

// isOwn goes by the nearest folder that exists.
func (d devFolder) isOwn(dir string) bool {
	top, _ := d.Stat(".") // it is open
	info, err := d.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) && dir != "." {
		return d.isOwn(filepath.Dir(dir))
	}
	return err == nil && top != nil && info.Sys().(*syscall.Stat_t).Dev == top.Sys().(*syscall.Stat_t).Dev
}

// remove also takes a node that was mounted when the image was set up.
func remove(dir int, name string) error {
	_ = unix.Unmount(fmt.Sprintf("/proc/self/fd/%d/%s", dir, name), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // most are no mounts
	if err := unix.Unlinkat(dir, name, 0); !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

// addNode leaves one that is there, so that a device which stays is never interrupted.
func (d devFolder) addNode(node Node, uid, gid int) error {
	kind := uint32(unix.S_IFCHR)
	if node.Block {
		kind = unix.S_IFBLK
	}
	return d.at(node.Host, func(dir int, name string) error {
		if node.Number == 0 {
			return ignoreExisting(unix.Symlinkat(node.Own, dir, name))
		} else if err := unix.Mknodat(dir, name, kind|0o600, int(node.Number)); err != nil {
			return ignoreExisting(err)
		}
		return unix.Fchownat(dir, name, uid, gid, unix.AT_SYMLINK_NOFOLLOW)
	})
}

func (d devFolder) addLinks(links []Link) (err error) {
	for _, link := range links {
		target, _ := filepath.Rel(filepath.Dir(link.Path), link.Target) // both are absolute
		err = errors.Join(err, d.at(link.Path, func(dir int, name string) error { return ignoreExisting(unix.Symlinkat(target, dir, name)) }))
	}
	return err
}

func ignoreExisting(err error) error {
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}
