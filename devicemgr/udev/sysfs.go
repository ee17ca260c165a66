package udev

import (
	"errors"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// sysfs reads devices for one scan. A device is the path of its folder, such as
// "devices/pci0000:00/0000:00:02.0". Any file may vanish at any moment, which
// is no error.
type sysfs struct {
	root  fs.FS
	attrs map[string]attr
	// err is the first failure after which the scan cannot tell a missing card
	// from one that it failed to read.
	err error
}

type attr struct {
	value string
	err   error
}

func newSysfs(root fs.FS) *sysfs { return &sysfs{root: root, attrs: map[string]attr{}} }

func (s *sysfs) note(err error) {
	s.failOn(err, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, fs.ErrPermission)
}

// passingFaults are how a device fails to give a value that it has.
var passingFaults = []error{syscall.EIO, syscall.ETIMEDOUT, syscall.EBUSY, syscall.EAGAIN}

// needed is note for a value that decides whether a card is listed. Then even
// the device's own failure to answer leaves that unknown.
func (s *sysfs) needed(err error) {
	s.failOn(err, passingFaults...)
}

func (s *sysfs) failOn(err error, kinds ...error) {
	for _, kind := range kinds {
		if s.err == nil && errors.Is(err, kind) {
			s.err = err
		}
	}
}

// attr reads each file once a scan, since cards share their parents.
func (s *sysfs) attr(dir, name string) (string, error) {
	file := path.Join(dir, name)
	a, known := s.attrs[file]
	if !known {
		data, err := fs.ReadFile(s.root, file)
		s.note(err)
		a = attr{strings.TrimSpace(strings.TrimRight(string(data), "\x00")), err}
		s.attrs[file] = a
	}
	return a.value, a.err
}

// property returns a value from the device's uevent file, or "".
func (s *sysfs) property(dir, key string) string {
	text, err := s.attr(dir, "uevent")
	s.needed(err)
	for line := range strings.SplitSeq(text, "\n") {
		if value, ok := strings.CutPrefix(line, key+"="); ok {
			return value
		}
	}
	return ""
}

func (s *sysfs) subsystem(dir string) string {
	target, err := fs.ReadLink(s.root, dir+"/subsystem")
	s.note(err)
	return path.Base(target)
}

func (s *sysfs) entries(dir string) []fs.DirEntry {
	entries, err := fs.ReadDir(s.root, dir)
	s.note(err)
	return entries
}

// listsOf are the folders that may have a link to each device of a subsystem.
func listsOf(subsystem string) []string {
	return []string{"class/" + subsystem, "bus/" + subsystem + "/devices"}
}

// listed returns the device of that name in a list, or "".
func (s *sysfs) listed(list, name string) string {
	target, err := fs.ReadLink(s.root, list+"/"+name)
	s.note(err)
	if err != nil {
		return ""
	}
	return path.Join(list, target)
}

func (s *sysfs) subsystemDevices(subsystem string) []string {
	var devices []string
	for _, list := range listsOf(subsystem) {
		for _, entry := range s.entries(list) {
			if dir := s.listed(list, entry.Name()); dir != "" {
				devices = append(devices, dir)
			}
		}
	}
	return devices
}

func (s *sysfs) isIn(subsystem, dir string) bool {
	return dir != "" && slices.ContainsFunc(listsOf(subsystem), func(list string) bool { return s.listed(list, path.Base(dir)) == dir })
}

// children are the devices directly below dir. The kernel files some of them
// in a folder named after their class.
func (s *sysfs) children(dir string) []string {
	var devices []string
	for _, sub := range s.folders(dir) {
		if s.isDevice(sub) {
			devices = append(devices, sub)
			continue
		}
		for _, filed := range s.folders(sub) {
			if s.isDevice(filed) {
				devices = append(devices, filed)
			}
		}
	}
	return devices
}

func (s *sysfs) folders(dir string) []string {
	var folders []string
	for _, entry := range s.entries(dir) {
		if entry.IsDir() && entry.Name() != "power" {
			folders = append(folders, dir+"/"+entry.Name())
		}
	}
	return folders
}

func (s *sysfs) isDevice(dir string) bool {
	_, err := s.attr(dir, "uevent")
	return err == nil
}

// instance is the inode of the device's folder. sysfs counts those up, so it
// differs after a replug even when the name and the device number do not.
func (s *sysfs) instance(dir string) string {
	info, err := fs.Stat(s.root, dir)
	s.note(err)
	if err == nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			return "sysfs:" + strconv.FormatUint(stat.Ino, 10)
		}
	}
	return ""
}

// lineage is dir and the folders above it, nearest first.
func lineage(dir string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for strings.HasPrefix(dir, "devices/") && yield(dir) {
			dir = dir[:strings.LastIndexByte(dir, '/')]
		}
	}
}
