// Hotbay is the command for people: it runs jobs and their scheduler, shows
// devices, and stands in for Mesos.
package main

import (
	"os"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/cli"
)

func main() {
	cgroup.RunShim() // for the doctor's trial task
	os.Exit(cli.Main())
}
