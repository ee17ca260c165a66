package shim

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Root is a file system made of an image's files and a few of the host's.
type Root struct {
	Files Files
	// Bundle is a folder of the group's own, in which the root is put together.
	Bundle string
	Mounts []Mount
	Hooks  []Hook
	// Passwd is a line for /etc/passwd, if that lacks the user.
	Passwd string
}

func (r *Root) dir() string { return filepath.Join(r.Bundle, "root") }

// Files are those of one container: a folder, or else the layers of an overlay.
type Files struct {
	Dir         string
	Lower       []string
	Upper, Work string
}

// Mount shows a file or folder of the host.
type Mount struct {
	Source, Target string
	Writable       bool
}

// onForeignFiles is true if the task's user, or an image, has had a say in the paths.
func (p Plan) onForeignFiles() bool { return p.Root != nil || p.Enter != nil }

// changeRoot comes after the cgroup is joined, so that it has the hooks too.
func (p Plan) changeRoot() error {
	switch {
	case p.Root != nil:
		if err := runHooks(p.Root.Hooks, p.Root.Bundle, p.Root.dir()); err != nil {
			return err
		}
		return pivot(p.Root.dir())
	case p.Enter != nil:
		return os.NewSyscallError("enter the task's namespaces", p.Enter.enter())
	default:
		return nil
	}
}

// buildRoot comes before the cgroup is joined, which allows no mknod.
func (p Plan) buildRoot() error {
	defer unix.Umask(unix.Umask(0))
	s := &stage{dir: p.Root.dir()}
	for _, step := range []func() error{
		func() error { return mount("", "/", unix.MS_REC|unix.MS_SLAVE) },
		func() error { return s.mountFiles(p.Root.Files) },
		func() error { return s.addUser(p.UID, p.Root.Passwd) },
		func() error { s.addFolder(p.Dir); return nil },
		s.mountKernel,
		s.mountDev,
		func() error { return s.mountHostFiles(p.Root.Mounts) },
		func() error { return s.mountDevices(p.View) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) mountFiles(files Files) error {
	if err := os.MkdirAll(s.dir, 0o755); err != nil {
		return err
	}
	if files.Dir != "" {
		if err := mount(files.Dir, s.dir, unix.MS_BIND); err != nil {
			return err
		}
		return mount("", s.dir, unix.MS_BIND|unix.MS_REMOUNT|unix.MS_NOSUID|unix.MS_NODEV)
	}
	// The options must fit into a page, so the layers go by their descriptors.
	var names []string
	for _, dir := range append([]string{files.Upper, files.Work}, files.Lower...) {
		layer, err := os.Open(dir)
		if err != nil {
			return err
		}
		defer layer.Close()
		names = append(names, fmt.Sprintf("/proc/self/fd/%d", layer.Fd()))
	}
	options := fmt.Sprintf("index=off,upperdir=%s,workdir=%s,lowerdir=%s", names[0], names[1], strings.Join(names[2:], ":"))
	return os.NewSyscallError("mount its layers", unix.Mount("hotbay", s.dir, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options))
}

// addUser is for programs that insist on a name for their uid. It comes before
// any of the host's files can be reached from the image.
func (s *stage) addUser(uid int, entry string) error {
	const largest = 1 << 20
	path, err := s.resolve("/etc/passwd")
	if err != nil || entry == "" {
		return err
	}
	if info, err := os.Lstat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > largest) {
		return nil
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, ":"); len(fields) > 2 && fields[2] == fmt.Sprint(uid) {
			return nil
		}
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// It goes first, since the image may have the name with another uid.
	return os.WriteFile(path, append([]byte(entry+"\n"), text...), 0o644)
}

// addFolder makes a WORKDIR that the image only names, as runtimes do. Like
// addUser, it comes before any mount. If it fails, so does the move there.
func (s *stage) addFolder(dir string) {
	if path, err := s.resolve(dir); err == nil {
		_ = os.MkdirAll(path, 0o755)
	}
}

// mountKernel shows what a task on the host's file system sees.
func (s *stage) mountKernel() error {
	for _, dir := range []string{"/proc", "/sys"} {
		if err := s.requireFolder(dir); err != nil {
			return err
		}
		if _, err := s.bind(dir, dir, unix.MS_REC); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) mountDev() error {
	if err := s.requireFolder("/dev"); err != nil {
		return err
	}
	for _, tmp := range [][2]string{{"/dev", "mode=755,size=1m"}, {"/dev/shm", "mode=1777"}} {
		if err := os.MkdirAll(s.dir+tmp[0], 0o755); err != nil {
			return err
		}
		if err := unix.Mount("hotbay", s.dir+tmp[0], "tmpfs", unix.MS_NOSUID, tmp[1]); err != nil {
			return &fs.PathError{Op: "mount", Path: tmp[0], Err: err}
		}
	}
	for name, number := range map[string][2]uint32{
		"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "tty": {5, 0}, "ptmx": {5, 2},
	} {
		if err := unix.Mknod(s.dir+"/dev/"+name, unix.S_IFCHR|0o666, int(unix.Mkdev(number[0], number[1]))); err != nil {
			return &fs.PathError{Op: "mknod", Path: "/dev/" + name, Err: err}
		}
	}
	if _, err := s.bind("/dev/pts", "/dev/pts", 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		if err := os.Symlink("/proc/self/fd"+target, s.dir+"/dev/"+name); err != nil {
			return err
		}
	}
	return nil
}

// mountHostFiles mounts folders before what is in them.
func (s *stage) mountHostFiles(mounts []Mount) error {
	var all []Mount
	for _, file := range []string{"/etc/hosts", "/etc/resolv.conf"} {
		if _, err := os.Stat(file); err == nil {
			all = append(all, Mount{Source: file, Target: file})
		}
	}
	all = append(all, mounts...)
	slices.SortStableFunc(all, func(a, b Mount) int { return strings.Count(a.Target, "/") - strings.Count(b.Target, "/") })
	for _, m := range all {
		// A remount clears the restrictions that it does not repeat.
		var host unix.Statfs_t
		if err := unix.Statfs(m.Source, &host); err != nil {
			return &fs.PathError{Op: "mount", Path: m.Source, Err: err}
		}
		flags := uintptr(unix.MS_BIND | unix.MS_REMOUNT | unix.MS_NOSUID | unix.MS_NODEV | host.Flags&(unix.MS_RDONLY|unix.MS_NOEXEC))
		if !m.Writable {
			flags |= unix.MS_RDONLY
		}
		point, err := s.bind(m.Source, m.Target, 0)
		if err == nil {
			err = mount("", point, flags)
		}
		if err != nil {
			return err
		}
		if m.Writable {
			s.writable = append(s.writable, mountPoint{filepath.Clean(m.Target), point})
		}
	}
	return nil
}

func (s *stage) mountDevices(view *View) error {
	point, err := s.bind(view.Source, view.Target, 0)
	if err != nil {
		return err
	}
	if err := mount("", point, readOnly); err != nil {
		return err
	}
	for _, node := range view.Nodes {
		source := node.Own
		if name, inView := strings.CutPrefix(source, view.Target+"/"); inView {
			source = point + "/" + name
		}
		// A card that has just been pulled has no node.
		if _, err := os.Stat(node.Host); node.IsUSB() && err != nil {
			continue
		} else if _, err := s.bind(source, node.Host, 0); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	dev, err := openDev(s.dir)
	if err != nil {
		return err
	}
	defer dev.Close()
	return dev.addLinks(view.Links)
}

// pivot leaves no way back to the host's file system in this namespace.
func pivot(dir string) error {
	if err := os.Chdir(dir); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return os.NewSyscallError("pivot_root", err)
	}
	return errors.Join(os.NewSyscallError("unmount the old root", unix.Unmount(".", unix.MNT_DETACH)), os.Chdir("/"))
}
