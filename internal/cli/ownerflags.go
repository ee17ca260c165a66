package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// ownersShare is enough for an executor with its capacity task, and for its successor.
var ownersShare = map[string]float64{"cpus": 0.25, "mem": 192}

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
	configPath, principals := configFlag(cmd), principalFlag(cmd)
	roles := cmd.Flags().StringSlice("role", nil, "the `role` of the scheduler of an owner who is a user or a project; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		h, err := observeHost(cmd.Context(), *configPath)
		if err != nil {
			return err
		}
		defer h.Close()
		report, _ := h.report(1)
		flags, err := h.ownerFlags(report, *roles, *principals)
		if err == nil {
			remark(cmd, principalsNote)
			_, err = fmt.Fprintln(cmd.OutOrStdout(), flags)
		}
		return err
	}
	return cmd
}

const principalsNote = "the ACL turns away every framework but those of its principals: name each with --principal, here and on its hotbay scheduler"

var errNoRole = errors.New("no reservation is for a role, so name that of the owner's scheduler: hotbay reserve flags --role ROLE")

func (h *host) printOwnerFlags(cmd *cobra.Command, report api.Report, principals []string) error {
	_, err := fmt.Fprint(cmd.OutOrStdout(), ownerAdvice(h.ownerFlags(report, nil, principals)))
	return err
}

// ownerAdvice takes the results of [host.ownerFlags].
func ownerAdvice(flags string, err error) string {
	const need = "\nmax_wait holds only if the owner's executor always has room here, and if every task is Hotbay's.\n"
	if err != nil {
		return fmt.Sprintf("%sThe agent's flags that see to both cannot be printed: %v\n", need, err)
	}
	return fmt.Sprintf("%sThese flags of the agent see to both:\n\n  %s\n\nMind that %s.\n", need, flags, principalsNote)
}

// ownerFlags adds to what discover --agent-flags prints.
func (h *host) ownerFlags(report api.Report, roles, principals []string) (string, error) {
	for _, r := range report.Reservations {
		roles = append(roles, r.Roles...)
	}
	if roles = slices.Compact(slices.Sorted(slices.Values(roles))); len(roles) == 0 {
		return "", errNoRole
	} else if err := h.failure(); err != nil {
		return "", err
	} else if len(principals) == 0 {
		principals = roles
	}
	flags, err := agentFlags(report, h.config.Current().Offers, roles...)
	names, _ := json.Marshal(principals) // strings always encode
	acls := fmt.Sprintf(`{"run_tasks":[{"principals":{"values":%s},"users":{"type":"ANY"}},{"principals":{"type":"ANY"},"users":{"type":"NONE"}}]}`, names)
	return flags + " --acls=" + shellQuote(acls), err
}

// reserveShares moves each role's share out of the unreserved resources.
func reserveShares(resources []mesos.Resource, roles []string) ([]mesos.Resource, error) {
	for _, role := range roles {
		for _, name := range []string{"cpus", "mem"} {
			share := mesos.ScalarResource(name, ownersShare[name])
			left, enough := mesos.Subtract(resources, []mesos.Resource{share})
			if !enough {
				return nil, fmt.Errorf("the agent has too little %s for the executors of %d roles", name, len(roles))
			}
			share.Role = role
			resources = mesos.Add(left, []mesos.Resource{share})
		}
	}
	return resources, nil
}
