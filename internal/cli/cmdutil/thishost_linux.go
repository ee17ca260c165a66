package cmdutil

import (
	"os"

	"github.com/hotbay/hotbay/internal/config"
)

// ThisHost is embedded by the ways in which verbs reach the host that they run on.
type ThisHost struct{}

// HasConfig reports whether this machine is set up as a host.
func (ThisHost) HasConfig() bool {
	live, err := config.Open("")
	if err == nil {
		_, err = os.Stat(live.Path())
	}
	return err == nil
}
