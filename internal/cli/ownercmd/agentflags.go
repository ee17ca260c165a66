package ownercmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
)

func principalFlag(cmd *cobra.Command) *[]string {
	return cmd.Flags().StringSlice("principal", nil, "for the agent's flags, the `name` of each framework that uses Hotbay's executor (default: the owners' roles)")
}

func reserveFlagsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "flags",
		Short: "Print the agent's flags that let owners have their node back on time",
		Long: `They reserve a little for the executor of each owner's role, through which it reclaims.
And they let only frameworks that use Hotbay's executor run tasks, since no other is preempted.`,
		Args: cobra.NoArgs,
	}
	configPath, principals := cmdutil.ConfigFlag(cmd), principalFlag(cmd)
	roles := cmd.Flags().StringSlice("role", nil, "the `role` of the scheduler of an owner who is a user or a project; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		h, err := cmdutil.ObserveHost(cmd.Context(), *configPath)
		if err != nil {
			return err
		}
		defer h.Close()
		flags, err := ownerFlags(h, *roles, *principals)
		if err == nil {
			cmdutil.Remark(cmd, principalsNote)
			_, err = fmt.Fprintln(cmd.OutOrStdout(), flags)
		}
		return err
	}
	return cmd
}

const principalsNote = "the ACL turns away every framework but those of its principals: name each with --principal, here and on its hotbay scheduler"

var errNoRole = errors.New("no reservation is for a role, so name that of the owner's scheduler: hotbay reserve flags --role ROLE")

// ownerAdvice takes the results of [ownerFlags].
func ownerAdvice(flags string, err error) string {
	const need = "\nmax_wait holds only if the owner's executor always has room here, and if every task is Hotbay's.\n"
	if err != nil {
		return fmt.Sprintf("%sThe agent's flags that see to both cannot be printed: %v\n", need, err)
	}
	return fmt.Sprintf("%sThese flags of the agent see to both:\n\n  %s\n\nMind that %s.\n", need, flags, principalsNote)
}

// ownerFlags adds to what discover --agent-flags prints.
func ownerFlags(h *cmdutil.Host, roles, principals []string) (string, error) {
	report := h.Report()
	for _, r := range report.Reservations {
		roles = append(roles, r.Roles...)
	}
	if roles = slices.Compact(slices.Sorted(slices.Values(roles))); len(roles) == 0 {
		return "", errNoRole
	} else if err := h.Failure(); err != nil {
		return "", err
	} else if len(principals) == 0 {
		principals = roles
	}
	flags, err := cmdutil.AgentFlags(report, h.Config.Current().Offers, roles...)
	names, _ := json.Marshal(principals) // strings always encode
	acls := fmt.Sprintf(`{"run_tasks":[{"principals":{"values":%s},"users":{"type":"ANY"}},{"principals":{"type":"ANY"},"users":{"type":"NONE"}}]}`, names)
	return flags + " --acls=" + cmdutil.ShellQuote(acls), err
}
