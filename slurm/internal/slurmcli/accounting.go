package slurmcli

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// IsAccountingAbsent reports whether [Client.Accounted] has failed for good: the host has
// no sacct, or the cluster no database.
func IsAccountingAbsent(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "sacct is not installed") || strings.Contains(err.Error(), "accounting storage is disabled"))
}

// Accounted returns the jobs that have had an id, as the accounting database has them.
// It fails on a cluster that has no database.
func (c Client) Accounted(ctx context.Context, id int64) (jobs []Job, _ error) {
	const fields = "JobIDRaw,UID,Submit,State,ExitCode,NodeList"
	out, _, err := c(ctx, Command{
		Args: []string{"sacct", "--noheader", "--parsable2", "--allocations", "--duplicates", "--allusers", "--format=" + fields, "--jobs=" + fmt.Sprint(id)},
		Env:  []string{"SLURM_TIME_FORMAT=%s"},
	})
	if err != nil {
		return nil, err
	}
	r := record{command: "sacct"}
	for line := range strings.Lines(out) {
		f := strings.Split(strings.TrimSpace(line), "|")
		if len(f) != strings.Count(fields, ",")+1 {
			return nil, unreadable("sacct", line, errors.New("it does not have the fields that were asked for"))
		}
		state, _, _ := strings.Cut(f[3], " ") // as in "CANCELLED by 0"
		jobs = append(jobs, Job{
			ID: r.parseNumber(line, "JobIDRaw", f[0]), UID: r.parseNumber(line, "UID", f[1]), Submitted: r.parseNumber(line, "Submit", f[2]),
			State: JobState(state), Exit: parseExit(f[4]), NodeList: strings.TrimPrefix(f[5], "None assigned"),
		})
	}
	return jobs, r.err
}
