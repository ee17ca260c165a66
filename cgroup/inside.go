package cgroup

import (
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// Hides reports whether this process is in a confined group, which sees its own
// devices in place of the run folder.
func Hides(runDir string) bool {
	target, err := realPath(runDir)
	if err != nil {
		return false
	}
	mounts, _ := mountinfo.GetMounts(nil) // a group always has /proc
	return slices.ContainsFunc(mounts, func(m *mountinfo.Info) bool {
		group, name := path.Split(m.Root)
		return m.Mountpoint == target && name == "view" && strings.HasPrefix(path.Base(group), "hotbay-")
	})
}
