package incontainer

import (
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
)

// mounts reads entries such as "/point type /root options".
func mounts(entries ...string) (all []*mountinfo.Info) {
	for _, entry := range entries {
		f := strings.Fields(entry + " rw")
		all = append(all, &mountinfo.Info{Mountpoint: f[0], FSType: f[1], Root: f[2], VFSOptions: f[3]})
	}
	return all
}

func TestEachMissingFlagIsNamed(t *testing.T) {
	right := func(more ...string) []*mountinfo.Info {
		return mounts(append([]string{
			"/ overlay /", "/dev tmpfs /", "/dev devtmpfs /", "/sys/fs/cgroup cgroup2 /",
			"/run/hotbay tmpfs /hotbay", "/var/lib ext4 /lib",
		}, more...)...)
	}
	for name, c := range map[string]struct {
		view view
		want string
	}{
		"a host with the mark":    {view{mounts: mounts("/ ext4 /")}, ""},
		"a host on a subvolume":   {view{mounts: mounts("/ btrfs /@ rw,subvol=/@")}, ""},
		"all is there":            {view{mounts: right(), ownPids: true, privileged: true}, ""},
		"work on a subvolume":     {view{mounts: right("/var/lib/mesos btrfs /@/var/lib/mesos subvol=/@"), privileged: true}, ""},
		"work on its own disk":    {view{mounts: right("/var/lib/mesos xfs /"), privileged: true}, ""},
		"work under another path": {view{mounts: right("/var/lib/mesos ext4 /srv/card1"), privileged: true}, "-v /var/lib/mesos:/var/lib/mesos;"},
		"work mounted on itself":  {view{mounts: right("/var/lib/mesos overlay /var/lib/mesos"), privileged: true}, "-v /var/lib/mesos:/var/lib/mesos;"},
		"a namespace, no ability": {view{mounts: right(), ownCgroups: true}, "--privileged;--cgroupns=host;"},
		"only its own v1 cgroups": {view{mounts: right("/sys/fs/cgroup/devices cgroup /docker/1"), privileged: true}, "-v /sys/fs/cgroup:/sys/fs/cgroup;"},
		"a folder of a like name": {view{mounts: right("/dev2 tmpfs /"), privileged: true}, ""},
		"nothing but --privileged": {
			view{mounts: mounts("/ overlay /", "/dev tmpfs /", "/sys/fs/cgroup cgroup2 /"), privileged: true},
			"-v /dev:/dev;-v /run/hotbay:/run/hotbay;-v /var/lib/hotbay:/var/lib/hotbay;-v /var/lib/mesos:/var/lib/mesos;",
		},
	} {
		var got string
		needs := Needs{"/run/hotbay", "/var/lib/hotbay", WorkDirOf("/var/lib/mesos/slaves/S0/frameworks/F/executors/E/runs/R"), true}
		for _, err := range c.view.check(needs) {
			flag, _, _ := strings.Cut(err.Error(), " is missing")
			got += flag + ";"
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
