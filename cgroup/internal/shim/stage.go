package shim

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// stage is a root that is being put together. The image is a stranger's and the
// shim is still root, so no link in it is left for the kernel to follow. Nothing
// can change it meanwhile, since the group has no other process yet.
type stage struct {
	dir string
	// hostMounts are the mount points of the host's files, in which nothing is made.
	hostMounts []string
	// writable are those that others may write to meanwhile, such as the task's folder.
	writable []mountPoint
}

// mountPoint is a mount's target, and the path on the host to which that has led.
type mountPoint struct{ target, point string }

// imageError is a fault of the image, and not of the host.
type imageError struct{ path, fault string }

func (e imageError) Error() string { return e.path + " in the image " + e.fault }

// resolve follows links as a process in the image would, as far as they exist,
// and returns a path on the host that has none.
func (s *stage) resolve(path string) (string, error) {
	const maxLinks = 40 // as in the kernel
	done, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(done, rest[0])
		rest = rest[1:]
		if slices.ContainsFunc(s.writable, func(p mountPoint) bool { return isBelow(s.dir+next, p.point) && !isBelow(path, p.target) }) {
			return "", imageError{path, "leads into a folder of the host"}
		}
		target, err := os.Readlink(s.dir + next)
		if errors.Is(err, unix.EINVAL) || errors.Is(err, fs.ErrNotExist) {
			done = next
			continue
		} else if err != nil {
			return "", imageError{path, "cannot be reached: " + errors.Unwrap(err).Error()}
		}
		if links++; links > maxLinks {
			return "", imageError{path, "is behind too many links"}
		}
		rest = append(strings.Split(target, "/"), rest...)
		if filepath.IsAbs(target) {
			done = "/"
		}
	}
	if done == "/" {
		return "", imageError{path, "leads to its root"}
	}
	return s.dir + done, nil
}

func isBelow(path, dir string) bool { return strings.HasPrefix(path, dir+"/") }

// requireFolder is for one at the top that must be what it seems.
func (s *stage) requireFolder(path string) error {
	if info, err := os.Lstat(s.dir + path); err == nil && !info.IsDir() {
		return imageError{path, "is not a folder"}
	}
	return nil
}

// bind mounts a file or folder of the host, and returns the mount point.
func (s *stage) bind(source, target string, flags uintptr) (string, error) {
	info, err := os.Stat(source)
	if err != nil {
		return "", err
	}
	point, err := s.resolve(target)
	if err != nil {
		return "", err
	}
	// Or it could cover the table of mounts, or a cgroup, before those are locked.
	if top := strings.Split(strings.TrimPrefix(point, s.dir), "/")[1]; (top == "proc" || top == "sys") && point != filepath.Join(s.dir, target) {
		return "", imageError{target, "leads into /" + top}
	}
	if there, missing := os.Lstat(point); missing == nil && there.IsDir() != info.IsDir() {
		return "", imageError{target, "cannot be mounted on: it is a file in place of a folder, or the reverse"}
	} else if missing != nil {
		if slices.ContainsFunc(s.hostMounts, func(dir string) bool { return isBelow(point, dir) }) {
			return "", imageError{target, "leads into a folder of the host"}
		} else if info.IsDir() {
			err = os.MkdirAll(point, 0o755)
		} else if err = os.MkdirAll(filepath.Dir(point), 0o755); err == nil {
			err = os.WriteFile(point, nil, 0o644)
		}
		if err != nil {
			return "", err
		}
	}
	s.hostMounts = append(s.hostMounts, point)
	return point, mount(source, point, unix.MS_BIND|flags)
}
