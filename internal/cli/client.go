package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

const socketVariable = "HOTBAY_SOCKET"

func socketOr(flag string) string { return cmp.Or(flag, os.Getenv(socketVariable), jobs.DefaultSocket) }

// connector makes the scheduler's client, once flags are parsed.
type connector func() (*jobs.Client, error)

func clientFlag(cmd *cobra.Command) connector {
	flag := cmd.Flags().String("socket", "", "the scheduler's socket, or its URL with $HOTBAY_TOKEN (default $"+socketVariable+", else "+jobs.DefaultSocket+")")
	return func() (*jobs.Client, error) {
		address := socketOr(*flag)
		secure, err := schedulerTLS(address)
		if err != nil {
			return nil, err
		}
		return jobs.NewTLSClient(address, os.Getenv("HOTBAY_TOKEN"), secure), nil
	}
}

func printJSON[T jobs.Job | jobs.List | jobs.Cluster | api.Reservation | estate](cmd *cobra.Command, document T) error {
	return json.NewEncoder(cmd.OutOrStdout()).Encode(document)
}

// remark tells the user something, beside a job's own output.
func remark(cmd *cobra.Command, text string) {
	fmt.Fprintln(cmd.ErrOrStderr(), "hotbay:", show.Text(text))
}

// completeJobs offers the ids of the jobs that have not ended, and of that many that have.
func completeJobs(connect connector, ended int) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (ids []cobra.Completion, _ cobra.ShellCompDirective) {
		client, err := connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		list, _ := client.Jobs(cmd.Context(), "", ended) // a shell has no place for the error
		for _, job := range list {
			if job.Command != nil { // it is the caller's own
				ids = append(ids, cobra.CompletionWithDesc(fmt.Sprint(job.ID), fmt.Sprintf("%s: %s", job.State, title(job))))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp
	}
}

// completeFromCluster offers what pick finds among the agents.
func completeFromCluster(connect connector, pick func(jobs.Agent) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) (words []cobra.Completion, _ cobra.ShellCompDirective) {
		client, err := connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		cluster, _ := client.Cluster(cmd.Context()) // a shell has no place for the error
		seen := map[string]bool{}
		for _, agent := range cluster.Agents {
			for _, word := range pick(agent) {
				if !seen[word] {
					words, seen[word] = append(words, show.Text(word)), true
				}
			}
		}
		return words, cobra.ShellCompDirectiveNoFileComp
	}
}

// title is a job's name or else its command, short enough for a table.
func title(job jobs.Job) string {
	const width = 32
	text := []rune(show.Text(cmp.Or(job.Name, strings.Join(job.Command, " "))))
	if len(text) > width {
		return string(text[:width-3]) + "..."
	}
	return string(text)
}
