package executor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/mesos"
)

// reportThrough makes t the capacity task, whose updates carry the host's reports.
func (e *executor) reportThrough(t *task) {
	for _, other := range e.tasks {
		if other.plan.Capacity && other != t {
			other.Stop(runner.Finished.For(api.CauseSuperseded, "task "+t.ID+" reports the capacity now"), 0)
		}
	}
	go func() {
		e.reporter.Run(t.Stopping, e.settings().ReportBudget, func(data []byte) <-chan struct{} {
			return t.send(mesos.TaskStatus{State: mesos.TaskRunning, Data: data})
		})
		t.Ended(t.Abort(runner.Finished.For(api.CauseRotated, "the capacity task has used up its byte budget: launch the next")))
	}()
}

func (o Options) features(enforced cgroup.Enforcement) []api.Feature {
	list := []api.Feature{
		api.FeatureTaskGroups, api.FeatureHealthChecks, api.FeatureReplugWait, api.FeatureSelectors, api.FeatureReservations,
		api.FeatureStreams, api.FeaturePower, api.FeatureBoundRequests, api.FeatureSlurmOptions, api.FeatureSlurmAdoption,
		api.FeatureGrace, api.FeatureUsage,
	}
	add := func(feature api.Feature, present bool) {
		if present {
			list = append(list, feature)
		}
	}
	add(api.FeatureAdmin, o.Administer != nil)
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
