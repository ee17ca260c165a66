package clustercmd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/hostapi"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/moment"
)

// OwnHost is what the host of a [Local] may know beyond [hostapi.Host].
type OwnHost interface {
	// LendingAdvice says which flags the agent needs for max_wait to hold.
	LendingAdvice() string
	Report() api.Report
}

// Reserve is "hotbay reserve". local may be nil.
func Reserve(local Local) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reserve (--node | --class CLASS | --device ID) (--user NAME | --project NAME | --role ROLE)",
		Short: "Keep a node, a class or some devices for their owners",
		Long: `Reserve keeps others' tasks off, also after a reboot. With --lend, best-effort tasks
may use what is reserved, and make way within --max-wait when an owner needs it.
On the node it is for root, and for those whom the config lists as the node's owners.` + whereItActs,
		Example: `  hotbay reserve --node --role lab --lend --max-wait 1m
  hotbay reserve --agent gpu7 --class gpu --project vision --from '2027-03-01 09:00' --for 8h`,
		Args: cobra.NoArgs,
	}
	target := NewTarget(cmd, local)
	request := hostapi.Reserve{Reservation: api.Reservation{MaxWait: api.Duration(hostapi.DefaultMaxWait)}}
	r, flags := &request.Reservation, cmd.Flags()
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
	flags.BoolVar(&request.Force, "force", false, "reserve a class or an id that is not there now")
	asJSON := flags.Bool("json", false, "print the reservation as JSON")
	cmd.MarkFlagsMutuallyExclusive("until", "for")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if r.From, err = parseMoment(*from); err != nil {
			return fmt.Errorf("--from: %w", err)
		} else if r.Until, err = parseMoment(*until); err != nil {
			return fmt.Errorf("--until: %w", err)
		} else if flags.Changed("for") {
			r.Until = cmp.Or(r.From, time.Now().Truncate(time.Second).UTC()).Add(length)
		}
		return target.do(coveredBy(*r).forced(request.Force), func(host place) error { return reserve(cmd, host, request, *asJSON) })
	}
	cmd.AddCommand(reserveList(local), reserveCancel(local))
	return cmd
}

func coveredBy(r api.Reservation) subject {
	switch {
	case len(r.Devices) > 0:
		return deviceSubject(r.Devices[0])
	case r.Class != "":
		return subject{what: "a device of class " + r.Class, has: func(a jobs.Agent) bool { return slices.ContainsFunc(a.Devices, r.Covers) }}
	default:
		return subject{has: func(jobs.Agent) bool { return true }, fitsAnyHost: true}
	}
}

func reserve(cmd *cobra.Command, host place, request hostapi.Reserve, asJSON bool) error {
	made, err := host.Reserve(cmd.Context(), request)
	if err != nil {
		return err
	}
	for _, warning := range made.Warnings {
		cmdutil.Remark(cmd, warning)
	}
	if asJSON {
		return cmdutil.PrintJSON(cmd, made.Reservation)
	}
	asNamed := request.Reservation
	asNamed.ID = made.Reservation.ID
	say(cmd, "Made %s%s.", asNamed, host.on())
	for _, holding := range made.Staying {
		say(cmd, "Task %s has %s, and is not preempted.", holding.Task, holding.Device)
	}
	if own, isOwn := host.Host.(OwnHost); asNamed.Lend && isOwn {
		_, err = fmt.Fprint(cmd.OutOrStdout(), own.LendingAdvice())
	} else if asNamed.Lend {
		say(cmd, "Under Mesos, max_wait holds only if its agent has the flags that hotbay reserve flags prints there.")
	}
	return err
}

// parseMoment gives zero for "".
func parseMoment(text string) (time.Time, error) {
	if t, ok := moment.Parse(text); ok || text == "" {
		return t, nil
	}
	offset, relative := strings.CutPrefix(text, "+")
	if d, err := cmdutil.ParseDuration(offset); err == nil && relative && d >= 0 {
		return time.Now().Add(d).Truncate(time.Millisecond).UTC(), nil
	}
	return time.Time{}, fmt.Errorf("%.60q is not a time such as '2027-03-01 09:00' or +2h", text)
}

func reserveCancel(local Local) *cobra.Command {
	cmd := &cobra.Command{Use: "cancel ID", Short: "End a reservation", Args: oneName}
	target := NewTarget(cmd, local)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return target.do(reservationSubject(args[0]), func(host place) error {
			err := host.Unreserve(cmd.Context(), args[0])
			if err == nil {
				say(cmd, "Reservation %s is cancelled%s.", args[0], host.on())
			}
			return err
		})
	}
	return cmd
}
