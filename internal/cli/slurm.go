package cli

import (
	"context"
	"fmt"
	"log/slog"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/config"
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
whatever happens, so it can never drain a node.`, hookPatience),
	}
	configPath := configFlag(cmd)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		remark(cmd, err.Error())
		return nil
	})
	cmd.Run = func(cmd *cobra.Command, _ []string) {
		ctx, cancel := context.WithTimeout(cmd.Context(), hookPatience)
		defer cancel()
		go func() { // any file, and standard error too, may hang
			defer cancel()
			defer func() { _ = recover() }()
			if live, err := config.Open(*configPath); err != nil {
				remark(cmd, err.Error())
			} else {
				slurm.Refresh(ctx, live.Current().RunDir)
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
	timeout := cmd.Flags().Duration("timeout", 10*time.Minute, "give up on release steps after this long")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		live, err := config.Open(*configPath)
		if err != nil {
			return err
		}
		c := live.Current()
		if c.Slurm == nil {
			return fmt.Errorf("%s has no slurm section", live.Path())
		}
		syscall.Umask(0o022) // anyone may read a poll
		// It starts no task, but may leave release steps for another to take over.
		cgroup.RunShim()
		idle, err := cgroup.OpenUnconfined(c.RunDir)
		if err != nil {
			return err
		}
		registry, err := devicemgr.Open(devicemgr.Options{RunDir: c.RunDir, StateDir: c.StateDir, Ref: idle.Ref(), Reap: cgroup.Reap})
		if err != nil {
			return err
		}
		defer registry.Close()
		defer live.Drive(registry, nil)()
		site, err := c.OpenSlurm(slurm.Options{Registry: registry, Ref: idle.Ref(), Reap: cgroup.Reap, Log: slog.New(slog.DiscardHandler)})
		if err != nil {
			return err
		}
		defer site.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		return site.Sweep(ctx)
	}
	return cmd
}
