// Package ownercmd lets a node's owners reserve and reclaim it on the node itself. Package
// clustercmd has the verbs, which also work through a scheduler.
package ownercmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/cli/clustercmd"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/hostadmin"
	"github.com/hotbay/hotbay/internal/hostapi"
	"github.com/hotbay/hotbay/internal/node"
)

// Reserve is "hotbay reserve" on a host.
func Reserve() *cobra.Command {
	local := &asOwner{observe: cmdutil.ObserveHost}
	cmd := clustercmd.Reserve(local)
	local.principals = principalFlag(cmd)
	cmd.AddCommand(reserveFlagsCommand())
	return cmd
}

// Reclaim is "hotbay reclaim" on a host. An owner does not wait for a hung nvidia-smi.
func Reclaim() *cobra.Command { return clustercmd.Reclaim(&asOwner{observe: cmdutil.GlanceAtHost}) }

// asOwner reaches this host's reservations. The kernel decides who may change them.
type asOwner struct {
	cmdutil.ThisHost
	observe    func(ctx context.Context, configPath string) (*cmdutil.Host, error)
	principals *[]string
}

func (o *asOwner) Do(cmd *cobra.Command, configPath string, act func(hostapi.Host) error) error {
	h, err := o.observe(cmd.Context(), configPath)
	if err != nil {
		return err
	}
	defer h.Close()
	syscall.Umask(0o022) // anyone may see what is reserved
	if os.Geteuid() == 0 {
		if err := node.AdmitOwners(cmd.Context(), h.Config.Current()); err != nil {
			cmdutil.Remark(cmd, "owners: "+err.Error())
		}
	}
	err = act(ownHost{hostadmin.Host{Config: h.Config, Registry: h.Registry}, h, cmd, o.principals})
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("only root and the owners in %s can do this; a new owner counts once an executor, or root's hotbay reserve list, has seen that file", h.Config.Path())
	}
	return err
}

// ownHost is a [clustercmd.OwnHost].
type ownHost struct {
	hostadmin.Host
	observed   *cmdutil.Host
	cmd        *cobra.Command
	principals *[]string
}

func (h ownHost) Report() api.Report { return h.observed.Report() }

func (h ownHost) LendingAdvice() string {
	return ownerAdvice(ownerFlags(h.observed, nil, *h.principals))
}

// Reclaim is refused inside a job, where no borrower can be chosen or waited for.
func (h ownHost) Reclaim(ctx context.Context, request hostapi.Reclaim) (hostapi.Reclaiming, error) {
	if cgroup.Hides(h.Config.Current().RunDir) {
		return hostapi.Reclaiming{}, clustercmd.ErrInsideJob
	}
	return h.Host.Reclaim(ctx, request)
}

func (h ownHost) Reservations(ctx context.Context) (hostapi.Reservations, error) {
	if cgroup.Hides(h.Config.Current().RunDir) {
		cmdutil.Remark(h.cmd, clustercmd.ErrInsideJob.Error()+", so no borrower is listed")
	}
	return h.Host.Reservations(ctx)
}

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
	configPath := cmdutil.ConfigFlag(cmd)
	principals := principalFlag(cmd)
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
	if errors.Is(err, errNoRole) { // as is usual under hotbay up, where there is nothing to do
		return "On a Mesos cluster, the agent also needs the flags from: hotbay reserve flags --role ROLE\n"
	}
	const need = "\nUnder Mesos, max_wait holds only if the owner's executor always has room here, and if every task is Hotbay's.\n"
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
	roles = slices.Compact(slices.Sorted(slices.Values(roles)))
	if len(roles) == 0 {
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
