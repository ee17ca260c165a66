// Package glob finds devices by path: each device node that a pattern matches,
// directly or through links, is one device, and its file name is its id.
package glob

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
)

// Pattern is a [devicemgr.Source]: an absolute path in which any part may have
// a shell's wildcards: *, ?, [a-z] and [!a-z]. They skip hidden files. The
// folders need not exist yet.
type Pattern string

// Check says what is wrong with the pattern, if anything.
func (p Pattern) Check() error {
	if !filepath.IsAbs(string(p)) || len(split(string(p))) == 0 {
		return fmt.Errorf("%q must be an absolute path, such as /dev/dongles/*", p)
	}
	if strings.Contains(string(p), "**") {
		return fmt.Errorf("%q: ** is not supported; write one * for each level", p)
	}
	if strings.Contains(string(p), "{") || strings.HasSuffix(string(p), "/") {
		return fmt.Errorf("%q: a pattern cannot have {a,b} or end in /; use * or [ab]", p)
	}
	for _, part := range split(string(p)) {
		if _, err := path.Match(part, ""); err != nil {
			return fmt.Errorf("%q: %w", p, err)
		}
	}
	return nil
}

// Scan implements [devicemgr.Source].
func (p Pattern) Scan(context.Context) (devicemgr.Inventory, error) {
	if err := p.Check(); err != nil {
		return devicemgr.Inventory{}, err
	}
	paths := []string{"/"}
	for _, part := range split(string(p)) {
		var next []string
		for _, dir := range paths {
			found, err := expand(dir, part)
			if err != nil {
				return devicemgr.Inventory{}, err
			}
			next = append(next, found...)
		}
		paths = next
	}

	var inventory devicemgr.Inventory
	for _, path := range paths {
		var stat unix.Statx_t
		err := unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_TYPE|unix.STATX_INO|unix.STATX_BTIME, &stat)
		switch kind := stat.Mode & unix.S_IFMT; {
		case absent(err), kind == unix.S_IFDIR:
		case err != nil:
			return devicemgr.Inventory{}, &fs.PathError{Op: "stat", Path: path, Err: err}
		case kind == unix.S_IFCHR, kind == unix.S_IFBLK:
			inventory.Devices = append(inventory.Devices, describe(path, &stat))
		default:
			inventory.Problems = append(inventory.Problems, path+" matches, but is not a device node")
		}
	}
	return inventory, nil
}

func describe(path string, stat *unix.Statx_t) devicemgr.Device {
	id := api.CleanID(filepath.Base(path))
	node := devicemgr.Node{Name: id, Path: path, Block: stat.Mode&unix.S_IFMT == unix.S_IFBLK, Major: stat.Rdev_major, Minor: stat.Rdev_minor}
	// Disks reuse an inode number at once, so its birth time is needed too.
	instance := fmt.Sprintf("file:%d:%d:%d:%d.%d", stat.Dev_major, stat.Dev_minor, stat.Ino, stat.Btime.Sec, stat.Btime.Nsec)
	// null, zero, full, random and urandom serve any number of users.
	if !node.Block && node.Major == 1 && slices.Contains([]uint32{3, 5, 7, 8, 9}, node.Minor) {
		node.Shared, instance = true, instance+":"+path
	}
	return devicemgr.Device{ID: id, Instance: instance, Nodes: []devicemgr.Node{node}}
}

// expand lists what one part of a pattern may name in dir. Unlike
// [filepath.Glob], it does not pass off a folder that it cannot read as empty.
func expand(dir, part string) ([]string, error) {
	if !strings.ContainsAny(part, `*?[\`) {
		return []string{filepath.Join(dir, part)}, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !absent(err) {
		return nil, err
	}
	var paths []string
	for _, entry := range entries {
		if matches(part, entry.Name()) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, nil
}

// negation turns a shell's [!a] into Go's [^a], and leaves escapes alone.
var negation = strings.NewReplacer(`\\`, `\\`, `\[`, `\[`, "[!", "[^")

func matches(part, name string) bool {
	ok, _ := path.Match(negation.Replace(part), name)
	return ok && (name[0] != '.' || part[0] == '.')
}

func split(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' })
}

func absent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}
