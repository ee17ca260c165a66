package shim

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// mountView arranges the shim's own mount namespace. The host's later mounts
// still arrive in it, and nothing leaves it.
func (p Plan) mountView() error {
	defer unix.Umask(unix.Umask(0))
	if err := mount("", "/", unix.MS_REC|unix.MS_SLAVE); err != nil {
		return err
	}
	// The mounts below may cover either folder, so hold on to both.
	view, err := os.Open(p.View.Source)
	if err != nil {
		return err
	}
	defer view.Close()
	dir, err := os.Open(p.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()

	for _, dir := range p.View.Tmpfs {
		if err := replaceTmpfs(dir); err != nil {
			return err
		}
	}
	if err := p.reveal(view, p.View.Target); err != nil {
		return err
	}
	if err := p.reveal(dir, p.Dir); err != nil {
		return err
	}
	// This also clears nodev, which /run usually has.
	if err := mount("", p.View.Target, readOnly); err != nil {
		return err
	}
	return coverAll(p.View.Nodes)
}

// replaceTmpfs leaves a folder alone if it is missing or on a disk.
func replaceTmpfs(dir string) error {
	var host unix.Statfs_t
	if unix.Statfs(dir, &host) != nil || host.Type != unix.TMPFS_MAGIC {
		return nil
	}
	flags := uintptr(unix.MS_NOSUID | unix.MS_NODEV | host.Flags&unix.MS_NOEXEC)
	if err := unix.Mount("hotbay", dir, "tmpfs", flags, "mode=1777"); err != nil {
		return &fs.PathError{Op: "mount", Path: dir, Err: err}
	}
	return nil
}

const readOnly = unix.MS_BIND | unix.MS_REMOUNT | unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NOEXEC

// reveal mounts a folder at target, and lets the user get there. A parent that
// they may not enter, such as a root executor's sandbox, is replaced by an
// empty one, which hides nothing that they could have seen.
func (p Plan) reveal(folder *os.File, target string) error {
	var barrier string
	if err := p.asUser(func() {
		for dir := filepath.Dir(target); dir != "/"; dir = filepath.Dir(dir) {
			if _, err := os.Stat(dir + "/."); errors.Is(err, fs.ErrPermission) {
				barrier = dir
			}
		}
	}); err != nil {
		return fmt.Errorf("try the user's access to %s: %w", target, err)
	}
	if barrier != "" {
		if err := unix.Mount("hotbay", barrier, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755,size=64k"); err != nil {
			return &fs.PathError{Op: "mount", Path: barrier, Err: err}
		}
	}
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	return mount(fmt.Sprintf("/proc/self/fd/%d", folder.Fd()), target, unix.MS_BIND)
}

// cover puts the user's own node over the host's, for programs that open a
// device by its usual name. A card that has just been pulled has neither, or
// has left its name to another.
func cover(node Node) error {
	var own, host unix.Stat_t
	if unix.Stat(node.Own, &own) != nil || unix.Stat(node.Host, &host) != nil ||
		own.Rdev != host.Rdev || own.Mode&unix.S_IFMT != host.Mode&unix.S_IFMT {
		return nil
	}
	if covered := own.Dev == host.Dev && own.Ino == host.Ino; covered {
		return nil
	}
	if err := mount(node.Own, node.Host, unix.MS_BIND); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// lockCgroups makes every cgroup mount read-only, since uid 0 needs no
// capability to leave its cgroup or to widen its limits.
func lockCgroups() error {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return err
	}
	for _, m := range mounts {
		// One that another mount covers is out of reach anyway.
		var stat unix.Stat_t
		if unix.Stat(m.Mountpoint, &stat) != nil || stat.Dev != unix.Mkdev(uint32(m.Major), uint32(m.Minor)) {
			continue
		}
		if err := mount("", m.Mountpoint, readOnly|unix.MS_NODEV); err != nil {
			return err
		}
	}
	return nil
}

func mount(source, target string, flags uintptr) error {
	if err := unix.Mount(source, target, "", flags, ""); err != nil {
		return &fs.PathError{Op: "mount", Path: target, Err: err}
	}
	return nil
}
