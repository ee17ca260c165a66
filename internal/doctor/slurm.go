package doctor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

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
	findings = append(findings, judgeSlurmWorkDir(*c.Slurm)...)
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

// judgeSlurmWorkDir only warns, since the folder may be mounted later.
func judgeSlurmWorkDir(c slurm.Config) []Finding {
	if c.WorkDir == "" || len(c.Partitions) == 0 {
		return nil
	} else if _, err := os.Stat(c.WorkDir); errors.Is(err, os.ErrNotExist) {
		return []Finding{warn("work_dir "+c.WorkDir+" does not exist, so jobs with --partition fail",
			"Make it writable for all users on every node, or leave work_dir out to use their homes.")}
	}
	return nil
}

// SlurmNode says what a compute node's settings mean for its tasks, and tries a placeholder.
func SlurmNode(ctx context.Context, c config.Config, site *slurm.Site) (findings []Finding) {
	if site == nil {
		return nil
	}
	s, known := site.Survey()
	if !known {
		return nil // that is among the problems, or this is a head node
	}
	note := func(applies bool, format string, args ...any) {
		if applies {
			findings = append(findings, ok(format, args...))
		}
	}
	note(s.Configless, "the node is configless, and has its files from the controller")
	note(s.Dynamic, "the node is dynamic")
	note(!s.CountsMemory, "the node has no RealMemory, so placeholders ask for no memory")
	note(s.System.CPUs+s.System.Mem > 0, "%d cpus and %d MiB are kept for the system, and no task gets them", s.System.CPUs, s.System.Mem)
	note(len(s.Fractions) > 0, "a GPU is Slurm's while a job has any %s of it", strings.Join(slices.Compact(s.Fractions), " or "))
	note(s.Waiting > 0, "pending jobs that could use this node: %d", s.Waiting)
	if s.Partition == "" {
		return findings
	}
	note(s.DefaultTime > 0, "partition %s has a DefaultTime of %s, but each placeholder asks for its task's time", s.Partition, s.DefaultTime)
	note(s.MaxTime > 0, "partition %s has a MaxTime of %s, so no task runs longer", s.Partition, s.MaxTime)
	note(s.GraceTime > 0, "partition %s has a GraceTime of %s, in which a preempted task can stop", s.Partition, s.GraceTime)
	note(s.Reservation != "", "the reservation %s starts at %s, and tasks end before it", s.Reservation, s.Starts.Format(time.DateTime))
	note(c.Slurm.Placeholder.AsUser, "placeholders are made as each task's user, whose accounts and limits apply")
	return append(findings, tryPlaceholder(ctx, site, s.Partition, c.Slurm.Placeholder.AsUser))
}

func tryPlaceholder(ctx context.Context, site *slurm.Site, partition string, asUser bool) Finding {
	if os.Geteuid() != 0 {
		return skip("only root can try a placeholder")
	}
	switch err := site.TryPlaceholder(ctx); {
	case err == nil:
		return ok("a placeholder was granted in partition %s, and cancelled", partition)
	case errors.Is(err, slurm.ErrBusy):
		return warn("no placeholder could be tried: "+err.Error(), "Run doctor again when the node has a free CPU.")
	case asUser:
		return warn("Slurm grants root no placeholder: "+err.Error(), "That keeps only root's tasks off. Run a job as a user to try theirs.")
	default:
		return fail("Slurm grants no placeholder: "+err.Error(), "Give slurm.placeholder in the config a partition, an account and a qos that root may use.")
	}
}

func isRunning(program string) bool {
	names, _ := filepath.Glob("/proc/[0-9]*/comm") // the pattern is valid
	return slices.ContainsFunc(names, func(path string) bool {
		name, _ := os.ReadFile(path) // it may have exited
		return string(name) == program+"\n"
	})
}
