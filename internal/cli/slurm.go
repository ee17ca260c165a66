package cli

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/node"
	"github.com/hotbay/hotbay/slurm"
)

// hookPatience bounds a hook. One that is late drains the node.
const hookPatience = 2 * time.Second

func slurmCommand() *cobra.Command {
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
for the borrowers in the job's way, for up to max_wait and a second more.`, hookPatience),
	}
	configPath := configFlag(cmd)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		remark(cmd, err.Error())
		return nil
	})
	cmd.Run = func(cmd *cobra.Command, _ []string) {
		ctx, cancel := context.WithCancel(cmd.Context())
		bound := time.AfterFunc(hookPatience, cancel)
		defer bound.Stop()
		go func() { // any file, and standard error too, may hang
			defer cancel()
			defer func() { _ = recover() }()
			live, err := config.Open(*configPath)
			if err != nil {
				remark(cmd, err.Error())
			} else if c := live.Current(); name != "prolog" || c.Slurm == nil || !c.Slurm.Lend {
				slurm.Refresh(ctx, c.RunDir)
			} else {
				patience := hookPatience + c.Slurm.MaxWait + evictionPatience
				bound.Reset(patience)
				evicting, stop := context.WithTimeout(ctx, patience-evictionPatience/4) // the rest is for saying so
				defer stop()
				if err := makeWay(evicting, c); err != nil {
					remark(cmd, err.Error())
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
release steps of their devices.`,
		Args: cobra.NoArgs,
	}
	configPath := configFlag(cmd)
	timeout := 10 * time.Minute
	cmd.Flags().Var((*durationValue)(&timeout), "timeout", "give up on release steps after this long")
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
		return reaper.Slurm.Sweep(ctx)
	}
	return cmd
}
