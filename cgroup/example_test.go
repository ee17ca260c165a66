package cgroup_test

import (
	"context"
	"fmt"
	"os"

	"github.com/hotbay/hotbay/cgroup"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// With Open in place of OpenUnconfined, the limits and device rules would hold.
func Example() {
	ctx := context.Background()
	runDir, err := os.MkdirTemp("", "example-")
	check(err)
	defer os.RemoveAll(runDir)

	host, err := cgroup.OpenUnconfined(runDir)
	check(err)
	group, err := host.NewGroup(cgroup.User{UID: os.Geteuid(), GID: os.Getegid()}, cgroup.Limits{CPUs: 1, Memory: 64 << 20})
	check(err)
	check(group.SetDevices([]cgroup.Device{{Name: "card/0", HostPath: "/dev/zero", Major: 1, Minor: 5}}))

	process, err := group.Start(ctx, cgroup.Command{Path: "/bin/sh", Args: []string{"sh", "-c", `test -c "$0"`, group.DevicePath("card/0")}, Dir: "/"})
	check(err)
	fmt.Println("exit status", process.Status().ExitStatus())
	check(group.Destroy(ctx))
	// Output: exit status 0
}
