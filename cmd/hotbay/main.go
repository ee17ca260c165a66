// Hotbay is the command for people: it shows a host's devices, runs the demo,
// and stands in for a Mesos agent.
package main

import (
	"os"

	"github.com/hotbay/hotbay/internal/cli"
)

func main() { os.Exit(cli.Main()) }
