package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/slurm"
)

// Slurm judges a site's first poll. site is nil if the config has none.
func Slurm(c config.Config, site *slurm.Site, report api.Report) (findings []Finding) {
	if (c.Slurm == nil || c.Slurm.Node == "") && isRunning("slurmd") {
		findings = append(findings, warn("slurmd runs here, and the config names no node, so a job and a task can get the same device",
			"Add slurm: {node: auto} to the config."))
	} else if site == nil {
		findings = append(findings, skip("the config has no slurm section"))
	}
	if site == nil || report.Slurm == nil {
		return findings
	}
	for _, message := range problemsOf("slurm", report) {
		findings = append(findings, fail(message,
			"See that sinfo and slurmd -G work for root here, and that node, partitions, conf and path in the config's slurm section are right."))
	}
	judge := func(what, state, closed string) {
		switch {
		case state == "unknown": // that is among the problems
		case closed != "":
			findings = append(findings, warn(fmt.Sprintf("%s takes no task now: %s", what, closed), "If that lasts, look at it with scontrol show "+what+"."))
		default:
			findings = append(findings, ok("%s is %s", what, state))
		}
	}
	if n := report.Slurm.Node; n != nil {
		judge("node "+n.Name, n.State, n.Closed)
	}
	for _, p := range report.Slurm.Partitions {
		judge("partition "+p.Name, p.State, p.Closed)
	}
	if c.Slurm.Policy == slurm.Watch {
		findings = append(findings, warn("with policy: watch, Slurm may give a task's device to a job", "Use another policy, unless no job asks for these devices."))
	}
	for _, gres := range site.MatchGRES(report.Devices) {
		name := fmt.Sprintf("GRES %s %d (%s)", gres.Name, gres.Index, strings.Join(gres.Files, ", "))
		if ids := strings.Join(gres.Devices, " and "); ids != "" {
			findings = append(findings, ok("%s is %s", name, ids))
		} else {
			findings = append(findings, warn(name+" is none of Hotbay's devices",
				"If it is meant for tasks too, add a class that has that file, or correct its File in gres.conf."))
		}
	}
	return findings
}

func isRunning(program string) bool {
	names, _ := filepath.Glob("/proc/[0-9]*/comm") // the pattern is valid
	return slices.ContainsFunc(names, func(path string) bool {
		name, _ := os.ReadFile(path) // it may have exited
		return string(name) == program+"\n"
	})
}
