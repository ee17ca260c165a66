package cmdutil

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/config"
)

// ThisHost is embedded by the ways in which verbs reach the host that they run on.
type ThisHost struct{}

// HasConfig reports whether this machine has a host's config, even a faulty one.
func (ThisHost) HasConfig() bool {
	live, err := config.Open("")
	if err == nil {
		_, err = os.Stat(live.Path())
	}
	return !errors.Is(err, fs.ErrNotExist)
}

// IsInsideJob reports whether this process is confined as one of this host's tasks.
func (ThisHost) IsInsideJob() bool {
	live, err := config.Open("")
	return err == nil && cgroup.Hides(live.Current().RunDir)
}

// IsBare reports whether this machine has nothing to administer. A login node is bare,
// although the package has given it a config.
func (ThisHost) IsBare(ctx context.Context) bool {
	host, err := GlanceAtHost(ctx, "")
	if err != nil {
		return false
	}
	defer host.Close()
	report := host.Report()
	own := len(host.Config.Current().Chain.Classes) + len(report.Devices) + len(report.Missing) + len(report.Reservations)
	return own == 0 && host.Failure() == nil
}
