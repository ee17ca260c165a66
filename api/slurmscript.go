package api

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/internal/leaf/sbatch"
)

// WithScript returns the job with what a script's #SBATCH lines ask for. What the job
// has set wins. ignored has the long names of the options that have no effect, such as
// "output": tell the user of them. The error names those that cannot be honoured, up to ten.
//
// The executor does this for the script that a task runs. A framework needs it only to
// know beforehand what a job will take.
func (j SlurmJob) WithScript(script io.Reader) (_ SlurmJob, ignored []string, _ error) {
	directives, err := sbatch.Directives(script)
	if err != nil {
		return j, nil, fmt.Errorf("#SBATCH: %w", err)
	}
	merged := j
	merged.Options = maps.Clone(j.Options)
	var problems []string
	for _, name := range slices.Sorted(maps.Keys(directives)) {
		if slices.ContainsFunc(sbatch.Rivals(name), j.has) {
			continue
		}
		if sbatch.IsIgnored(name, directives[name]) {
			ignored = append(ignored, name)
		} else if err := merged.set(name, directives[name]); err != nil {
			problems = append(problems, err.Error())
		}
	}
	if problems != nil {
		return j, nil, fmt.Errorf("#SBATCH: %s", strings.Join(problems[:min(len(problems), 10)], "; "))
	} else if err := merged.check(nil); err != nil {
		return j, nil, fmt.Errorf("#SBATCH: %w", err)
	}
	return merged, ignored, nil
}

// has reports whether the job sets that option of sbatch.
func (j SlurmJob) has(name string) bool {
	fields := map[string]bool{
		"partition": j.Partition != "", "nodes": j.Nodes != 0, "cpus-per-task": j.CPUs != 0, "mem": j.Mem != 0,
		"gres": len(j.GRES) > 0, "time": j.Time != 0, "account": j.Account != "", "no-requeue": true,
	}
	_, isOption := j.Options[name]
	return fields[name] || isOption
}

// set takes one option of sbatch, into its field if it has one.
func (j *SlurmJob) set(name, value string) error {
	ok := value != ""
	switch name {
	case "partition":
		j.Partition = value
	case "account":
		j.Account = value
	case "gres":
		j.GRES = strings.Split(value, ",")
	case "nodes":
		if least, most, _ := strings.Cut(value, "-"); least == most {
			value = least
		}
		j.Nodes, ok = sbatch.ParseCount(value)
	case "cpus-per-task":
		j.CPUs, ok = sbatch.ParseCount(value)
	case "mem":
		j.Mem, ok = sbatch.ParseMem(value)
	case "time":
		limit, valid := sbatch.ParseTime(value)
		j.Time, ok = Duration(limit), valid
	default:
		if j.Options == nil {
			j.Options = map[string]string{}
		}
		j.Options[name] = value
		return sbatch.Check(name, value)
	}
	if !ok {
		return fmt.Errorf("--%s cannot be %.80q", name, value)
	}
	return nil
}
