package executor

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/runner/sandbox"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/slurm"
)

// Options are what an executor works with. Env, Registry and Host are required.
type Options struct {
	Env      mesos.Environment
	Registry *devicemgr.Registry
	Host     *cgroup.Host
	// Slurm is nil on a host that has nothing to do with it.
	Slurm *slurm.Site
	// Settings is called whenever one is needed, so they may change. It may be nil.
	Settings func() Settings
	// Observe, if set, is told of each update but those of a capacity task, and of
	// how long ago the task was launched. It is called concurrently, and must not block.
	Observe func(status mesos.TaskStatus, holder api.Holder, age time.Duration)
	// Administer, if set, serves an [api.StreamAdmin]. It is called concurrently.
	Administer func(ctx context.Context, stream io.ReadWriter)
	// Log may be nil.
	Log *slog.Logger
}

// Settings tune an executor. Zero stands for the default.
type Settings struct {
	// IdleTimeout is how long it stays without any task. The default is a minute.
	IdleTimeout time.Duration
	// MaxPids limits each task's processes and threads. The default is 4096.
	MaxPids int64
	// MaxOutput limits the bytes of each task's stdout and stderr together. The
	// default is 1 GiB.
	MaxOutput int64
	// KeepFolders is how long a task's folder stays after its end, if the disk has
	// room. The default is a week.
	KeepFolders time.Duration
	// ReportBudget is how many bytes of reports a capacity task sends before it
	// finishes. The default is 4 MiB.
	ReportBudget int
	// Offers says that a resource provider puts the devices into offers.
	Offers bool
	// CDIDirs have the specs that give a task in an image the files of its
	// devices' drivers. The default is /etc/cdi and /var/run/cdi.
	CDIDirs []string
}

func (o Options) settings() Settings {
	var s Settings
	if o.Settings != nil {
		s = o.Settings()
	}
	s.IdleTimeout = cmp.Or(s.IdleTimeout, time.Minute)
	s.MaxPids = cmp.Or(s.MaxPids, 4096)
	s.MaxOutput = cmp.Or(s.MaxOutput, 1<<30)
	s.KeepFolders = cmp.Or(s.KeepFolders, sandbox.DefaultKeep)
	s.ReportBudget = cmp.Or(s.ReportBudget, 4<<20)
	return s
}
