package plugin

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Trusted returns an error if this process is root and another user could
// change what path leads to: by writing the file, or by replacing it or any
// folder or link on the way.
func Trusted(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	// filepath.Abs would take link/.. for the folder that has the link.
	if !filepath.IsAbs(path) {
		dir, err := syscall.Getwd()
		if err != nil {
			return err
		}
		path = dir + "/" + path
	}
	const maxLinks = 40 // as in the kernel
	dir, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(dir, rest[0])
		rest = rest[1:]
		info, err := os.Lstat(next)
		if err != nil {
			return err
		}
		if fault := exposure(info); fault != "" {
			return fmt.Errorf("refusing %s, since this runs as root and %s %s", path, next, fault)
		}
		target, notLink := os.Readlink(next)
		if notLink != nil {
			dir = next
			continue
		}
		if links++; links > maxLinks {
			return &fs.PathError{Op: "open", Path: path, Err: syscall.ELOOP}
		}
		rest = append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			dir = "/"
		}
	}
	return nil
}

// exposure accepts a sticky folder such as /tmp, in which only a file's owner
// can replace it.
func exposure(info fs.FileInfo) string {
	stat, _ := info.Sys().(*syscall.Stat_t)
	switch mode := info.Mode(); {
	case stat.Uid != 0:
		return fmt.Sprintf("belongs to uid %d: chown it to root, or move the file", stat.Uid)
	case mode&fs.ModeSymlink != 0, mode.IsDir() && mode&fs.ModeSticky != 0:
		return ""
	case mode&0o002 != 0, mode&0o020 != 0 && stat.Gid != 0:
		return "can be written by other users: chmod it go-w"
	default:
		return ""
	}
}
