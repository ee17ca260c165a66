package executor

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/slurm"
)

// Options are what an executor works with.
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
	// Log may be nil.
	Log *slog.Logger
}

// Settings tune an executor. Zero stands for the default.
type Settings struct {
	// IdleTimeout is how long it stays without any task. The default is a minute.
	IdleTimeout time.Duration
	// MaxPids limits each task's processes and threads. The default is 4096.
	MaxPids int64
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
	s.IdleTimeout, s.MaxPids, s.ReportBudget = cmp.Or(s.IdleTimeout, time.Minute), cmp.Or(s.MaxPids, 4096), cmp.Or(s.ReportBudget, 4<<20)
	return s
}

func features(enforced cgroup.Enforcement) []api.Feature {
	list := []api.Feature{api.FeatureTaskGroups, api.FeatureHealthChecks, api.FeatureReplugWait, api.FeatureSelectors, api.FeatureReservations}
	add := func(feature api.Feature, present bool) {
		if present {
			list = append(list, feature)
		}
	}
	add(api.FeatureIsolation, enforced.Devices)
	add(api.FeatureCPULimit, enforced.CPU)
	add(api.FeatureMemoryLimit, enforced.Memory)
	add(api.FeaturePidsLimit, enforced.Pids)
	add(api.FeatureImages, enforced.Images)
	return list
}

// missingLimits is nil for a host whose operator chose to confine nothing.
func missingLimits(enforced cgroup.Enforcement) error {
	var missing []string
	for name, present := range map[string]bool{"cpu": enforced.CPU, "memory": enforced.Memory, "pids": enforced.Pids} {
		if !present {
			missing = append(missing, name)
		}
	}
	if missing == nil || !enforced.Devices {
		return nil
	}
	slices.Sort(missing)
	return fmt.Errorf("tasks get no %s limit, because the executor's cgroup lacks the controller; "+
		"on cgroup v2, start the agent with --launcher=linux and with cgroups/cpu, cgroups/mem and cgroups/pids in --isolation",
		strings.Join(missing, ", "))
}
