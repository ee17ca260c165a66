package device

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
)

// What Stat finds in place of a node.
var (
	ErrFolder    = errors.New("it is a folder")
	ErrNotDevice = errors.New("it is not a device node")
)

// Info describes a node.
type Info struct {
	Block        bool
	Major, Minor uint32
	// Shared is true of null, zero, full, random and urandom, which serve any
	// number of users.
	Shared bool
	file   string
}

// Stat follows links. Its errors are of type [*fs.PathError].
func Stat(path string) (Info, error) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_TYPE|unix.STATX_INO|unix.STATX_BTIME, &stat)
	kind := stat.Mode & unix.S_IFMT
	if err == nil && kind == unix.S_IFDIR {
		err = ErrFolder
	} else if err == nil && kind != unix.S_IFCHR && kind != unix.S_IFBLK {
		err = ErrNotDevice
	}
	if err != nil {
		return Info{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return Info{
		Block: kind == unix.S_IFBLK, Major: stat.Rdev_major, Minor: stat.Rdev_minor,
		Shared: kind == unix.S_IFCHR && stat.Rdev_major == 1 && slices.Contains([]uint32{3, 5, 7, 8, 9}, stat.Rdev_minor),
		// Disks reuse an inode number at once, so its birth time is needed too.
		file: fmt.Sprintf("file:%d:%d:%d:%d.%d", stat.Dev_major, stat.Dev_minor, stat.Ino, stat.Btime.Sec, stat.Btime.Nsec),
	}, nil
}

// Instance changes when the node is made anew. Two devices that have the same
// node have the same instance, unless the node is shared.
func (i Info) Instance(id string) string {
	if i.Shared {
		return i.file + ":" + id
	}
	return i.file
}

// Node is devicemgr.Node, and converts to it.
type Node struct {
	Name, Path   string
	Block        bool
	Major, Minor uint32
	Shared       bool
	Instance     string
}

// Node returns the node at a path, named after its file.
func (i Info) Node(path string) Node {
	return Node{Name: api.CleanID(filepath.Base(path)), Path: path, Block: i.Block, Major: i.Major, Minor: i.Minor, Shared: i.Shared}
}

// UniqueAmong returns the node with a name that none of the others has.
func (n Node) UniqueAmong(others []Node) Node {
	for slices.ContainsFunc(others, func(other Node) bool { return other.Name == n.Name }) {
		n.Name += "_"
	}
	return n
}

// Pin is a node that a task keeps for as long as the host does, whatever becomes
// of the step that gave it.
type Pin struct {
	Node
	Info Info
}

// Keys name what only one holder may have. The ledger stores them.
func Keys(instance string, nodes []Node) []string {
	keys := make([]string, 0, 1+len(nodes))
	if instance != "" {
		keys = append(keys, "instance "+instance)
	}
	for _, n := range nodes {
		kind := "char"
		if n.Block {
			kind = "block"
		}
		if !n.Shared {
			keys = append(keys, kind+" "+strconv.FormatUint(uint64(n.Major), 10)+":"+strconv.FormatUint(uint64(n.Minor), 10))
		}
	}
	return keys
}
