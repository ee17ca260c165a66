package ownercmd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/show"
)

// releaseTimeout is how long "hotbay reclaim" waits for a borrower past its time. That
// may be one whose device has release steps.
const releaseTimeout = time.Minute

// Reclaim is "hotbay reclaim".
func Reclaim() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "reclaim [RESERVATION]",
		Short: "Take back what this node has lent, with no scheduler",
		Long: `Reclaim preempts every borrower of the reservation, or of all, and returns when they
are gone. With --device, --cpus or --mem it preempts only as many as that takes.
Nothing is lent again until --hold has passed, which replaces any earlier one.`,
		Args: cobra.MaximumNArgs(1),
	}
	demand := api.Demand{ID: "r-" + strings.ToLower(rand.Text()[:10])}
	configPath := cmdutil.ConfigFlag(cmd)
	flags := cmd.Flags()
	devices := flags.StringArray("device", nil, "a `request` that must then be met, such as gpu:2, or the id of a device; may be repeated")
	flags.Float64Var(&demand.CPUs, "cpus", 0, "`number` of CPUs that borrowers must give up")
	mem := flags.String("mem", "0", "memory that they must give up, as a `size`")
	hold := 10 * time.Minute
	cmdutil.DurationFlag(cmd, &hold, "hold", "how long to keep it from being lent again")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if demand.Mem, err = cmdutil.ParseMemory(*mem); err != nil {
			return fmt.Errorf("--mem: %w", err)
		} else if demand.Devices, err = cmdutil.ParseEach(*devices, cmdutil.ParseRequest); err != nil {
			return fmt.Errorf("--device: %w", err)
		}
		switch {
		case !(demand.CPUs >= 0 && demand.CPUs < 1e9):
			return errors.New("--cpus: it must be a number from 0 up")
		case demand.Empty() && (flags.Changed("cpus") || flags.Changed("mem")):
			return errors.New("that asks for nothing: to preempt every borrower, give no --cpus or --mem")
		case hold <= 0 || hold > 24*time.Hour:
			return errors.New("--hold: it must be more than 0, and at most 24h; for longer, make a reservation that is not lent")
		}
		return asOwner(cmd, *configPath, func(h *cmdutil.Host) error {
			reclaim, err := startReclaim(cmd.Context(), h, args, demand, hold)
			if err != nil {
				return err
			}
			return followReclaim(cmd, h.Registry, reclaim)
		})
	}
	return cmd
}

func startReclaim(ctx context.Context, h *cmdutil.Host, named []string, demand api.Demand, hold time.Duration) (api.Reclaim, error) {
	report := h.Report()
	var ids []string
	for _, r := range report.Reservations {
		if r.Phase != api.Ahead && (len(named) == 0 || named[0] == r.ID) {
			first := func(names []string) string { return strings.Join(names[:min(len(names), 1)], "") }
			ids = append(ids, r.ID)
			demand.Owner = api.Claimant{User: first(r.Users), Project: first(r.Projects), Role: first(r.Roles)}
		}
	}
	switch {
	case ids == nil:
		return api.Reclaim{}, errors.New("no such reservation is in force: see hotbay reserve list")
	case demand.Empty():
		return h.Registry.ReclaimAll(ctx, demand.ID, ids, hold)
	case len(ids) > 1:
		return api.Reclaim{}, errors.New("name one of the reservations " + strings.Join(ids, ", "))
	}
	demand.Reservation = ids[0]
	for i, request := range demand.Devices {
		if missing(h, api.Reservation{Class: request.Class}, report) == "" {
			continue
		}
		// What is not a class may be the id or the name of a device.
		j := slices.IndexFunc(report.Devices, func(d api.Device) bool { return d.Is(request.Class) })
		if j < 0 {
			return api.Reclaim{}, fmt.Errorf("--device: this host has no class or device %.80q", request.Class)
		}
		demand.Devices[i] = api.Request{Class: report.Devices[j].Class, IDs: []string{report.Devices[j].ID}}
	}
	reclaim, err := h.Registry.Reclaim(ctx, "", demand, hold)
	if err == nil && reclaim.State == api.Refused {
		err = errors.New(reclaim.Reason)
	}
	return reclaim, err
}

func followReclaim(cmd *cobra.Command, registry *devicemgr.Registry, reclaim api.Reclaim) error {
	inTheWay := func(b api.Borrower) bool {
		return slices.Contains(reclaim.Victims, b.ID) || reclaim.All && slices.ContainsFunc(b.Reservations, func(id string) bool { return slices.Contains(reclaim.Reservations, id) })
	}
	report, _ := registry.Snapshot()
	for _, b := range report.Borrowers {
		if inTheWay(b) {
			fmt.Fprintln(cmd.OutOrStdout(), show.Text(fmt.Sprintf("Task %s of %s must go.", b.Holder.Task, b.Holder.User)))
		}
	}
	if reclaim.By.After(reclaim.Since) {
		fmt.Fprintf(cmd.OutOrStdout(), "The last has until %s.\n", reclaim.By.Local().Format(time.TimeOnly))
	}
	ctx, cancel := context.WithDeadline(cmd.Context(), reclaim.By.Add(releaseTimeout))
	defer cancel()
	if late, gone := cmdutil.AwaitBorrowers(ctx, registry, inTheWay); !gone {
		return fmt.Errorf("task %s is still there: its executor may be dead or stuck, see hotbay devices", show.Text(late.Holder.Task))
	}
	report, _ = registry.Snapshot()
	if i := slices.IndexFunc(report.Reclaims, func(r api.Reclaim) bool { return r.ID == reclaim.ID }); i >= 0 {
		reclaim = report.Reclaims[i]
	}
	fmt.Fprintf(cmd.OutOrStdout(), "It is yours, and is not lent again until %s.\n", reclaim.Until.Local().Format(time.DateTime))
	return nil
}
