package hostcmd

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/node"
	"github.com/hotbay/hotbay/slurm"
)

// hookTimeout bounds a hook. One that is late drains the node.
const hookTimeout = 2 * time.Second

// Slurm is "hotbay slurm".
func Slurm() *cobra.Command {
	cmd := &cobra.Command{Use: "slurm", Short: "Hooks for Slurm, and clearing up in it"}
	cmd.AddCommand(hookCommand("prolog"), hookCommand("epilog"), sweepCommand())
	return cmd
}

func hookCommand(name string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: "Have this host's executors poll Slurm at once, from its " + name,
		Long: fmt.Sprintf(`It returns when they have, and in any case within %s. Its exit status is 0
whatever happens, so it can never drain a node. Where Slurm lends, prolog also waits
for the borrowers in the job's way, for up to max_wait and a second more.`, hookTimeout),
	}
	configPath := cmdutil.ConfigFlag(cmd)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		cmdutil.Remark(cmd, err.Error())
		return nil
	})
	cmd.Run = func(cmd *cobra.Command, _ []string) {
		ctx, cancel := context.WithCancel(cmd.Context())
		bound := time.AfterFunc(hookTimeout, cancel)
		defer bound.Stop()
		go func() { // any file, and standard error too, may hang
			defer cancel()
			defer func() { _ = recover() }()
			live, err := config.Open(*configPath)
			if err != nil {
				cmdutil.Remark(cmd, err.Error())
			} else if c := live.Current(); name != "prolog" || c.Slurm == nil || !c.Slurm.Lend {
				slurm.Refresh(ctx, c.RunDir)
			} else {
				timeout := hookTimeout + c.Slurm.MaxWait + evictionMargin
				bound.Reset(timeout)
				evicting, stop := context.WithTimeout(ctx, timeout-evictionMargin/4) // the rest is for saying so
				defer stop()
				if err := makeWay(evicting, c); err != nil {
					cmdutil.Remark(cmd, err.Error())
				}
			}
		}()
		<-ctx.Done()
	}
	return cmd
}

func sweepCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sweep",
		Short: "Cancel the placeholders and jobs that dead executors have left in Slurm",
		Long: `Every executor does this by itself. Use it on a host where none will start soon.
It first makes sure that the tasks behind a placeholder are gone, and runs the
release steps of their devices. Jobs that wait for adoption stay, unless you give --all.`,
		Args: cobra.NoArgs,
	}
	configPath := cmdutil.ConfigFlag(cmd)
	all := cmd.Flags().Bool("all", false, "also cancel the jobs that the next executor could adopt")
	timeout := 10 * time.Minute
	cmdutil.DurationFlag(cmd, &timeout, "timeout", "give up on release steps after this long")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		live, err := config.Open(*configPath)
		if err != nil {
			return err
		}
		if live.Current().Slurm == nil {
			return fmt.Errorf("%s has no slurm section", live.Path())
		}
		reaper, err := node.StartReaper(live, slog.New(slog.DiscardHandler), nil)
		if err != nil {
			return err
		}
		defer reaper.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
		defer cancel()
		if *all {
			return reaper.Slurm.SweepAll(ctx)
		}
		return reaper.Slurm.Sweep(ctx)
	}
	return cmd
}

// evictionMargin is what a Prolog may take beyond its poll and max_wait.
const evictionMargin = time.Second

// makeWay returns when no borrower has what Slurm's jobs need. Each executor picks
// the same victims from the poll, and preempts its own. If Slurm does not say what
// the job has, every borrower has to go.
func makeWay(ctx context.Context, c config.Config) error {
	registry := devicemgr.Observe(c.RunDir, c.StateDir)
	defer registry.Close()
	isSlurms := func(b api.Borrower) bool { return slices.Contains(b.Reservations, api.SlurmReservation) }
	polling, cancel := context.WithTimeout(ctx, hookTimeout)
	defer cancel()
	if report, _ := registry.Snapshot(); !slices.ContainsFunc(report.Borrowers, isSlurms) {
		slurm.Refresh(polling, c.RunDir)
		return nil
	}
	site, err := node.OpenSlurm(c, slurm.Options{Registry: registry, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer site.Close()
	go slurm.Refresh(polling, c.RunDir)

	inTheWay := func(b api.Borrower) bool { return isSlurms(b) && b.Leaving }
	if err = site.Poll(polling); err != nil {
		_, failed := registry.ReclaimAll(ctx, "slurm-"+strings.ToLower(rand.Text()[:10]), []string{api.SlurmReservation}, evictionMargin)
		err = errors.Join(err, failed)
		inTheWay = isSlurms
	}
	if late, gone := cmdutil.AwaitBorrowers(ctx, registry, inTheWay); !gone {
		return errors.New("the job starts although task " + late.Holder.Task + " has yet to go")
	}
	return err
}
