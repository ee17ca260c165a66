package jobcmd

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

// ShowCluster is "hotbay devices" for all the agents of a scheduler.
func ShowCluster(cmd *cobra.Command, client *jobs.Client, asJSON, watch, wide bool) error {
	var last jobs.Cluster
	for {
		now, err := client.Cluster(cmd.Context())
		switch {
		case watch && cmd.Context().Err() != nil:
			return nil
		case err != nil, reflect.DeepEqual(now, last):
		case asJSON:
			err = cmdutil.PrintJSON(cmd, now)
		default:
			err = printCluster(cmd, now, wide)
		}
		if err != nil || !watch {
			return err
		}
		last = now
		time.Sleep(cmdutil.PollInterval)
	}
}

func printCluster(cmd *cobra.Command, cluster jobs.Cluster, wide bool) error {
	var rows []show.Row
	var notes []string
	for _, a := range cluster.Agents {
		rows = append(rows, show.Rows(a.Hostname, a.Devices, a.Missing)...)
		for _, line := range slices.Concat(show.Slurm(a.Slurm), show.Owners(api.Report{Full: true, Devices: a.Devices, Missing: a.Missing, Reservations: a.Reservations})) {
			notes = append(notes, "On "+a.Hostname+", "+line)
		}
		if a.Unavailable != "" {
			notes = append(notes, fmt.Sprintf("%s takes no job now: %s", a.Hostname, a.Unavailable))
		}
		for _, problem := range a.Problems {
			notes = append(notes, fmt.Sprintf("Problem on %s with %s", a.Hostname, show.Problem(problem)))
		}
	}
	if len(cluster.Agents) == 0 {
		notes = append(notes, "Mesos has offered the scheduler no agent yet.")
	}
	err := show.Devices(cmd.OutOrStdout(), rows, true, wide)
	for _, note := range notes {
		fmt.Fprintln(cmd.ErrOrStderr(), show.Text(note))
	}
	return err
}
