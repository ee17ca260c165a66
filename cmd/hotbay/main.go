// Hotbay is the command for people: it runs jobs and their scheduler, shows
// devices, and stands in for Mesos. On macOS and Windows it is only a scheduler's client.
package main

import (
	"os"

	"github.com/hotbay/hotbay/internal/cli"
)

func main() { os.Exit(cli.Main()) }
