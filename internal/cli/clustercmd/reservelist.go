package clustercmd

import (
	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/hostapi"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

func reserveList(local Local) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the reservations of this host or of the cluster, and their borrowers", Args: cobra.NoArgs}
	target := NewTarget(cmd, local)
	asJSON := cmd.Flags().Bool("json", false, `print {"reservations":[...],"borrowers":[...],"reclaims":[...]}`)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return target.either(
			func(host hostapi.Host) error { return listOwn(cmd, host, *asJSON) },
			func(_ *jobs.Client, agents []jobs.Agent) error { return listAgents(cmd, agents, *asJSON) })
	}
	return cmd
}

func listOwn(cmd *cobra.Command, host hostapi.Host, asJSON bool) error {
	state, err := host.Reservations(cmd.Context())
	if err != nil {
		return err
	} else if asJSON {
		return cmdutil.PrintJSON(cmd, state)
	}
	report := api.Report{Reservations: state.Reservations, Borrowers: state.Borrowers}
	if own, isOwn := host.(OwnHost); isOwn {
		report = own.Report() // it has the devices' names, and any problems
	}
	err = show.Table(cmd.OutOrStdout(), show.Reservations(report))
	for _, problem := range report.Problems {
		cmd.PrintErrln("Problem with", show.Problem(problem))
	}
	return err
}

// clusterReservations is [hostapi.Reservations] with the agent's hostname in each entry.
type clusterReservations struct {
	Reservations []agentReservation `json:"reservations"`
	Borrowers    []agentBorrower    `json:"borrowers"`
	Reclaims     []agentReclaim     `json:"reclaims"`
}

type (
	agentReservation struct {
		Agent string `json:"agent"`
		api.Reservation
	}
	agentBorrower struct {
		Agent string `json:"agent"`
		api.Borrower
	}
	agentReclaim struct {
		Agent string `json:"agent"`
		api.Reclaim
	}
)

func gatherReservations(agents []jobs.Agent) clusterReservations {
	all := clusterReservations{[]agentReservation{}, []agentBorrower{}, []agentReclaim{}}
	for _, a := range agents {
		for _, r := range a.Reservations {
			all.Reservations = append(all.Reservations, agentReservation{a.Hostname, r})
		}
		for _, b := range a.Borrowers {
			all.Borrowers = append(all.Borrowers, agentBorrower{a.Hostname, b})
		}
		for _, r := range a.Reclaims {
			all.Reclaims = append(all.Reclaims, agentReclaim{a.Hostname, r})
		}
	}
	return all
}

func listAgents(cmd *cobra.Command, agents []jobs.Agent, asJSON bool) error {
	if asJSON {
		return cmdutil.PrintJSON(cmd, gatherReservations(agents))
	}
	rows := [][]string{append([]string{"AGENT"}, show.Reservations(api.Report{})[0]...)}
	for _, a := range agents {
		report := api.Report{Devices: a.Devices, Missing: a.Missing, Reservations: a.Reservations, Borrowers: a.Borrowers}
		for _, row := range show.Reservations(report)[1:] {
			rows = append(rows, append([]string{a.Hostname}, row...))
		}
		if a.Features == nil {
			cmdutil.Remark(cmd, a.Hostname+" has not reported its reservations: "+a.Unavailable)
		}
	}
	return show.Table(cmd.OutOrStdout(), rows)
}
