package metrics

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/config"
)

var (
	hostDevices    = describe("devices", "Devices that are plugged in.", "class", "state")
	missingDevices = describe("missing_devices", "Devices that have a name or a power switch, and are not plugged in.", "class")
	deviceFigure   = describe("device_figure", "What a plug-in has measured of a device, with its task if just one holds it.", "device", "class", "figure", "task")
	claims         = describe("claims", "Tasks' holds on devices that are plugged in.", "class")
	borrowers      = describe("borrowers", "Best-effort tasks that use what is reserved.")
	problems       = describe("problems", "Problems in the host's report, as with a class or a plug-in.", "source")
	slurmUp        = describe("slurm_up", "1 if Slurm answers and is understood.")
	slurmClosed    = describe("slurm_node_closed", "1 if Slurm keeps new tasks off this node.")
	slurmCPUs      = describe("slurm_held_cpus", "CPUs that Slurm's jobs have on this node.")
	slurmJobs      = describe("slurm_jobs", "Slurm's jobs in a partition; with no partition, in those of this node.", "partition", "state")
)

// ServeHost serves the registry's state, and counts what is added to the history
// from now on. It returns when ctx ends.
func ServeHost(ctx context.Context, listener net.Listener, live *config.Live, registry *devicemgr.Registry, log *slog.Logger) error {
	counters := newCounters(live.Current().StateDir, log)
	ctx, cancel := context.WithCancel(ctx)
	var following sync.WaitGroup
	defer following.Wait()
	defer cancel()
	following.Go(func() { counters.follow(ctx) })
	return serve(ctx, listener, log, counters, gauges(func(add adder) {
		report, _ := registry.Snapshot()
		addHost(add, live.Current().Chain, report)
		addFigures(add, report.Devices, registry.Figures())
	}))
}

func addHost(add adder, chain devicemgr.Chain, report api.Report) {
	classes := slices.Collect(maps.Keys(chain.Classes))
	add(problems, 0, "config")
	for name, class := range chain.Classes {
		if class.Source != nil {
			add(problems, 0, "class "+name)
		}
	}
	for _, step := range chain.Steps {
		classes = append(classes, step.Classes...)
		add(problems, 0, "plug-in "+step.Name)
	}
	for _, problem := range report.Problems {
		add(problems, 1, problem.Source)
	}
	for _, class := range classes {
		add(claims, 0, class)
		add(missingDevices, 0, class)
	}
	for _, d := range report.Devices {
		add(claims, float64(len(d.Holders)), d.Class)
	}
	for _, d := range report.Missing {
		add(missingDevices, 1, d.Class)
	}
	addDevices(add, hostDevices, classes, report.Devices)
	add(borrowers, float64(len(report.Borrowers)))
	if report.Slurm != nil {
		addSlurm(add, *report.Slurm)
	}
}

func addFigures(add adder, devices []api.Device, figures map[string]api.Figures) {
	for _, d := range devices {
		var holder api.Holder
		if len(d.Holders) == 1 {
			holder = d.Holders[0]
		}
		for name, value := range figures[d.ID] {
			add(deviceFigure, value, d.ID, d.Class, name, holder.Task)
		}
	}
}

// addSlurm leaves out the figures that are not known, which would read as zero.
func addSlurm(add adder, load api.SlurmLoad) {
	up := true
	addJobs := func(partition, state string, running, pending int) bool {
		if state == "unknown" {
			up = false
			return false
		}
		add(slurmJobs, float64(running), partition, "running")
		add(slurmJobs, float64(pending), partition, "pending")
		return true
	}
	if n := load.Node; n != nil {
		add(slurmClosed, oneIf(n.Closed != ""))
		if addJobs("", n.State, n.Running, n.Pending) {
			add(slurmCPUs, float64(n.Held.CPUs))
		}
	}
	for _, p := range load.Partitions {
		addJobs(p.Name, p.State, p.Running, p.Pending)
	}
	add(slurmUp, oneIf(up))
}
