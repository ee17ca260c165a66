package clustercmd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/hostapi"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/internal/show"
)

// releaseTimeout is how long "hotbay reclaim" waits for a borrower past its time. That
// may be one whose device has release steps.
const releaseTimeout = time.Minute

// Reclaim is "hotbay reclaim". local may be nil.
func Reclaim(local Local) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reclaim [RESERVATION]",
		Short: "Take back what a node has lent",
		Long: `Reclaim preempts every borrower of the reservation, or of all on the node, and returns when
they are gone. With --device, --cpus or --mem it preempts only as many as that takes.
Nothing is lent again until --hold has passed, which replaces any earlier one.
On the node it needs no scheduler.` + whereItActs,
		Args: cobra.MaximumNArgs(1),
	}
	target := NewTarget(cmd, local)
	request := hostapi.Reclaim{Hold: api.Duration(hostapi.DefaultHold)}
	flags := cmd.Flags()
	devices := flags.StringArray("device", nil, "a `request` that must then be met, such as gpu:2, or the id of a device; may be repeated")
	flags.Float64Var(&request.CPUs, "cpus", 0, "`number` of CPUs that borrowers must give up")
	mem := flags.String("mem", "0", "memory that they must give up, as a `size`")
	cmdutil.DurationFlag(cmd, (*time.Duration)(&request.Hold), "hold", "how long to keep it from being lent again")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if request.Mem, err = cmdutil.ParseMemory(*mem); err != nil {
			return fmt.Errorf("--mem: %w", err)
		} else if request.Devices, err = cmdutil.ParseEach(*devices, cmdutil.ParseRequest); err != nil {
			return fmt.Errorf("--device: %w", err)
		} else if err := request.Check(); err != nil {
			return fmt.Errorf("--%w", err)
		}
		if len(request.Devices) == 0 && request.CPUs+request.Mem == 0 && (flags.Changed("cpus") || flags.Changed("mem")) {
			return errors.New("that asks for nothing: to preempt every borrower, give no --cpus or --mem")
		}
		about := subject{has: func(a jobs.Agent) bool { return len(a.Reservations) > 0 }}
		if len(args) > 0 && !api.ValidID(args[0]) {
			return fmt.Errorf("%.80q is not the id of a reservation: see hotbay reserve list", args[0])
		} else if len(args) > 0 {
			request.Reservation, about = args[0], reservationSubject(args[0])
		}
		return target.do(about, func(host place) error { return reclaim(cmd, host, request) })
	}
	return cmd
}

func reclaim(cmd *cobra.Command, host place, request hostapi.Reclaim) error {
	begun, err := host.Reclaim(cmd.Context(), request)
	if err != nil {
		return err
	}
	for _, b := range begun.Victims {
		say(cmd, "Task %s of %s must go.", b.Holder.Task, b.Holder.User)
	}
	if begun.Reclaim.By.After(begun.Reclaim.Since) {
		say(cmd, "The last has until %s.", begun.Reclaim.By.Local().Format(time.TimeOnly))
	}
	done, err := awaitVictims(cmd.Context(), host, begun.Reclaim)
	if err == nil {
		say(cmd, "It is yours%s, and is not lent again until %s.", host.on(), done.Until.Local().Format(time.DateTime))
	}
	return err
}

// awaitVictims returns the reclaim as it is once the host says that they are gone. It rides
// out a restart of the scheduler, and does not compare the host's clock with its own.
func awaitVictims(ctx context.Context, host hostapi.Host, reclaim api.Reclaim) (api.Reclaim, error) {
	giveUp := time.Now().Add(reclaim.By.Sub(reclaim.Since) + releaseTimeout)
	for pause := time.Millisecond; ; pause = min(2*pause, cmdutil.PollInterval) {
		state, err := host.Reservations(ctx)
		switch late := hostapi.VictimsOf(reclaim, state.Borrowers); {
		case err == nil && len(late) == 0:
			if i := slices.IndexFunc(state.Reclaims, func(r api.Reclaim) bool { return r.ID == reclaim.ID }); i >= 0 {
				reclaim = state.Reclaims[i]
			}
			return reclaim, nil
		case time.Now().Before(giveUp):
		case err != nil:
			return reclaim, errors.New("the borrowers were told to go, but it is not known whether they have: " + err.Error())
		default:
			return reclaim, fmt.Errorf("task %s is still there: its executor may be dead or stuck, see hotbay devices", show.Text(late[0].Holder.Task))
		}
		if !wake.Sleep(ctx, pause) {
			return reclaim, ctx.Err()
		}
	}
}
