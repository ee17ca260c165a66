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

// Devices is "hotbay devices" on a system that is only a client.
func Devices() *cobra.Command {
	cmd := &cobra.Command{Use: "devices", Short: "Show the devices of the cluster, and who holds them", Args: cobra.NoArgs}
	asJSON := cmd.Flags().Bool("json", false, "print JSON, one document on each line")
	watch := cmd.Flags().BoolP("watch", "w", false, "go on to print each change, until interrupted")
	cmd.Flags().Bool("cluster", true, "ask the scheduler, as it always does on this system")
	connect := cmdutil.ClientFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		client, err := connect()
		if err != nil {
			return err
		}
		return ShowCluster(cmd, client, *asJSON, *watch)
	}
	return cmd
}

// ShowCluster is "hotbay devices" for all the agents of a scheduler.
func ShowCluster(cmd *cobra.Command, client *jobs.Client, asJSON, watch bool) error {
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
			err = printCluster(cmd, now)
		}
		if err != nil || !watch {
			return err
		}
		last = now
		time.Sleep(cmdutil.PollInterval)
	}
}

func printCluster(cmd *cobra.Command, cluster jobs.Cluster) error {
	rows := [][]string{{"AGENT", "ID", "CLASS", "STATE", "TASK", "USER", "FRAMEWORK", "REASON"}}
	var notes []string
	for _, a := range cluster.Agents {
		for _, d := range a.Devices {
			rows = append(rows, slices.Concat([]string{a.Hostname, d.ID, d.Class, string(d.State)}, show.Holders(d)))
		}
		for _, line := range slices.Concat(show.Slurm(a.Slurm), show.Owners(api.Report{Full: true, Reservations: a.Reservations})) {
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
	err := show.Table(cmd.OutOrStdout(), rows)
	for _, note := range notes {
		fmt.Fprintln(cmd.ErrOrStderr(), show.Text(note))
	}
	return err
}
