// Package ownercmd has the verbs with which a node's owners reserve and reclaim it.
package ownercmd

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/node"
	"github.com/hotbay/hotbay/internal/show"
)

// Reserve is "hotbay reserve".
func Reserve() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reserve (--node | --class CLASS | --device ID) (--user NAME | --project NAME | --role ROLE)",
		Short: "Keep this node, a class or some devices for their owners",
		Long: `Reserve keeps others' tasks off, also after a reboot. With --lend, best-effort tasks
may use what is reserved, and make way within --max-wait when an owner needs it.
It is for root, and for those whom the config lists as the node's owners.`,
		Example: `  hotbay reserve --node --role lab --lend --max-wait 1m
  hotbay reserve --class gpu --project vision --from '2027-03-01 09:00' --for 8h`,
		Args: cobra.NoArgs,
	}
	r := api.Reservation{MaxWait: api.Duration(config.DefaultMaxWait)}
	configPath := cmdutil.ConfigFlag(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&r.Node, "node", false, "reserve the whole node")
	flags.StringVar(&r.Class, "class", "", "reserve every device of this `class`, also those that come later")
	flags.StringSliceVar(&r.Devices, "device", nil, "reserve the device with this `id` or name; may be repeated")
	flags.StringSliceVar(&r.Users, "user", nil, "for this `user`; may be repeated")
	flags.StringSliceVar(&r.Projects, "project", nil, "for this `project` of a scheduler; may be repeated")
	flags.StringSliceVar(&r.Roles, "role", nil, "for this Mesos `role`, and those below it; may be repeated")
	flags.BoolVar(&r.Lend, "lend", false, "let best-effort tasks borrow it")
	cmdutil.DurationFlag(cmd, (*time.Duration)(&r.MaxWait), "max-wait", "how long borrowers have to go, which may be 0")
	flags.StringVar(&r.ID, "id", "", "a `name` for it (default: a random one)")
	from := flags.String("from", "", "when it begins: a `time` such as '2027-03-01 09:00', or one from now such as +2h (default now)")
	until := flags.String("until", "", "the `time` when it ends (default never)")
	var length time.Duration
	cmdutil.DurationFlag(cmd, &length, "for", "how long it lasts")
	force := flags.Bool("force", false, "reserve a class or an id that is not here now")
	asJSON := flags.Bool("json", false, "print the reservation as JSON")
	principals := principalFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("until", "for")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if r.From, err = parseMoment(*from); err != nil {
			return fmt.Errorf("--from: %w", err)
		} else if r.Until, err = parseMoment(*until); err != nil {
			return fmt.Errorf("--until: %w", err)
		} else if flags.Changed("for") {
			r.Until = cmp.Or(r.From, time.Now().Truncate(time.Second).UTC()).Add(length)
		}
		r.ID = cmp.Or(r.ID, "r-"+strings.ToLower(rand.Text()[:6]))
		return asOwner(cmd, *configPath, func(h *cmdutil.Host) error {
			named := r
			named.Devices = slices.Clone(r.Devices)
			for i, device := range r.Devices {
				r.Devices[i] = h.Config.Current().DeviceID(device)
			}
			if name := missing(h, r, h.Report()); name != "" && !*force {
				return fmt.Errorf("this host has no %s: see hotbay devices, or pass --force", name)
			} else if err := h.Registry.Reserve(r); err != nil {
				return err
			}
			warnOfUsers(cmd, r.Users)
			if c := h.Config.Current().Slurm; c != nil && c.Node != "" {
				cmdutil.Remark(cmd, "Slurm's jobs ignore this reservation: to keep them off too, use scontrol create reservation")
			}
			if *asJSON {
				return cmdutil.PrintJSON(cmd, r)
			}
			fmt.Fprintln(cmd.OutOrStdout(), show.Text(fmt.Sprintf("Made %s.", named)))
			warnOfTasks(cmd, r, h.Report())
			if r.Lend {
				_, err = fmt.Fprint(cmd.OutOrStdout(), ownerAdvice(ownerFlags(h, nil, *principals)))
			}
			return err
		})
	}
	cmd.AddCommand(reserveListCommand(), reserveCancelCommand(), reserveFlagsCommand())
	return cmd
}

// parseMoment gives zero for "".
func parseMoment(text string) (time.Time, error) {
	if t, ok := config.ParseTime(text); ok || text == "" {
		return t, nil
	}
	offset, relative := strings.CutPrefix(text, "+")
	if d, err := cmdutil.ParseDuration(offset); err == nil && relative && d >= 0 {
		return time.Now().Add(d).Truncate(time.Millisecond).UTC(), nil
	}
	return time.Time{}, fmt.Errorf("%.60q is not a time such as '2027-03-01 09:00' or +2h", text)
}

// asOwner runs a change to the host's reservations. The kernel decides who may make one.
func asOwner(cmd *cobra.Command, configPath string, change func(*cmdutil.Host) error) error {
	h, err := cmdutil.ObserveHost(cmd.Context(), configPath)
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
	if err = change(h); errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("only root and the owners in %s can do this; a new owner counts once an executor, or root's hotbay reserve list, has seen that file", h.Config.Path())
	}
	return err
}

// missing names what the reservation covers and the host does not have, or is "".
func missing(h *cmdutil.Host, r api.Reservation, report api.Report) string {
	if _, configured := h.Config.Current().Chain.Classes[r.Class]; r.Class != "" && !configured && !slices.ContainsFunc(report.Devices, r.Covers) {
		return fmt.Sprintf("class %.80q", r.Class)
	}
	for _, id := range r.Devices {
		if !cmdutil.HasDevice(report, id) {
			return fmt.Sprintf("device %.80q", id)
		}
	}
	return ""
}

// warnOfUsers also warns of a uid, since owners are matched by name.
func warnOfUsers(cmd *cobra.Command, names []string) {
	for _, name := range names {
		if user, err := account.Lookup(cmd.Context(), name); err != nil || user.Name != name {
			cmdutil.Remark(cmd, fmt.Sprintf("this host has no user named %.80q, so no task is that owner's yet", name))
		}
	}
}

func warnOfTasks(cmd *cobra.Command, r api.Reservation, report api.Report) {
	for _, d := range report.Devices {
		for _, holder := range d.Holders {
			if r.Covers(d) && !slices.ContainsFunc(report.Borrowers, func(b api.Borrower) bool { return b.Holder.Task == holder.Task }) {
				fmt.Fprintln(cmd.OutOrStdout(), show.Text(fmt.Sprintf("Task %s has %s, and is not preempted.", holder.Task, d.NameOrID())))
			}
		}
	}
}

func reserveListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List this host's reservations, and their borrowers", Args: cobra.NoArgs}
	configPath := cmdutil.ConfigFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, `print {"reservations":[...],"borrowers":[...],"reclaims":[...]}`)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return asOwner(cmd, *configPath, func(h *cmdutil.Host) error {
			report := h.Report()
			if *asJSON {
				return cmdutil.PrintJSON(cmd, reservationState{
					append([]api.Reservation{}, report.Reservations...), append([]api.Borrower{}, report.Borrowers...), append([]api.Reclaim{}, report.Reclaims...),
				})
			}
			defer cmdutil.PrintProblems(cmd, report)
			return show.Table(cmd.OutOrStdout(), show.Reservations(report))
		})
	}
	return cmd
}

// reservationState is the part of a report that is about owners.
type reservationState struct {
	Reservations []api.Reservation `json:"reservations"`
	Borrowers    []api.Borrower    `json:"borrowers"`
	Reclaims     []api.Reclaim     `json:"reclaims"`
}

func reserveCancelCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "cancel ID", Short: "End a reservation", Args: cobra.ExactArgs(1)}
	configPath := cmdutil.ConfigFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return asOwner(cmd, *configPath, func(h *cmdutil.Host) error {
			err := h.Registry.Unreserve(args[0])
			if err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "Reservation %s is cancelled.\n", args[0])
			}
			return err
		})
	}
	return cmd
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
