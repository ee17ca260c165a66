package hostcmd

import (
	"cmp"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/show"
)

// Explain is "hotbay explain".
func Explain() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain REQUEST",
		Short: "Say for each device why it does or does not fit a request",
		Long: `Explain shows which of this host's devices a request would get now, and why not
the others. It claims nothing, and exits with 1 if the request cannot be met.

A request is CLASS[:COUNT], followed by any of these, with commas between:
  ATTRIBUTE=VALUE      also !=, <, <=, >, >=, ~ and !~ (patterns), and in (A, B)
  prefer:CONSTRAINT    what it should have, but need not
  same:ATTRIBUTE       what all must have in common, such as numa or group
It may also be JSON, as in a spec's "devices".`,
		Example: `  hotbay explain 'gpu:2,memory>=40GiB,same:group'`,
		Args:    cobra.ExactArgs(1),
	}
	configPath := cmdutil.ConfigFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print the request as JSON, and the verdicts")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		request, err := cmdutil.ParseRequest(args[0])
		if err != nil {
			return err
		}
		host, err := cmdutil.ObserveHost(cmd.Context(), *configPath)
		if err != nil {
			return err
		}
		defer host.Close()
		report := host.Report()
		picks, unmet := host.Registry.Choose(devicemgr.Want{Requests: []api.Request{request}})
		results := judge(request, slices.Concat(report.Devices, report.Missing), slices.Concat(picks...))
		if *asJSON {
			return errors.Join(cmdutil.PrintJSON(cmd, explanation{request, results}), unmet)
		}
		rows := [][]string{{"ID", "VERDICT", "WHY"}}
		for _, v := range results {
			rows = append(rows, []string{cmp.Or(v.Name, v.ID), v.Verdict, v.Why})
		}
		err = show.Table(cmd.OutOrStdout(), rows)
		cmdutil.PrintProblems(cmd, report)
		return errors.Join(err, unmet)
	}
	return cmd
}

type explanation struct {
	Request api.Request `json:"request"`
	Devices []result    `json:"devices"`
}

type result struct {
	ID   string `json:"id"`
	Name string `json:"name,omitzero"`
	// Verdict is "chosen", "fits" or "no".
	Verdict string `json:"verdict"`
	Why     string `json:"why"`
}

func judge(request api.Request, devices []api.Device, chosen []api.Device) []result {
	results := []result{}
	for _, d := range devices {
		if err := request.Check(d); err != nil {
			results = append(results, result{d.ID, d.Name, "no", err.Error()})
			continue
		}
		v := result{d.ID, d.Name, "fits", "it is free and meets the constraints"}
		switch {
		case slices.ContainsFunc(chosen, func(c api.Device) bool { return c.ID == d.ID }):
			v.Verdict = "chosen"
		case d.IsAlias() && len(request.IDs) == 0:
			v.Verdict, v.Why = "no", "it is only another name for "+d.Attributes[api.AliasAttribute]+": ask for it by its id"
		case len(chosen) > 0:
			v.Why += ", but others are as good or better"
		default:
			v.Why += ", but too few others go with it"
		}
		for _, preference := range request.Prefer {
			if err := preference.Check(d); err != nil {
				v.Why += "; not preferred: " + err.Error()
			}
		}
		results = append(results, v)
	}
	return results
}
