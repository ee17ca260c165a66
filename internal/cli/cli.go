// Package cli is the hotbay command. Its verbs are in packages by what they serve:
// jobcmd, hostcmd, ownercmd, servicecmd and devcmd. Package cmdutil has what they share.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/cli/devcmd"
	"github.com/hotbay/hotbay/internal/cli/hostcmd"
	"github.com/hotbay/hotbay/internal/cli/jobcmd"
	"github.com/hotbay/hotbay/internal/cli/ownercmd"
	"github.com/hotbay/hotbay/internal/cli/servicecmd"
	"github.com/hotbay/hotbay/internal/version"
)

// Main runs the command line, and returns the exit status.
func Main() int {
	// Every signal that would end the program lets it clean up first. SIGPIPE
	// is caught only so that a closed pipe does not end it on the spot.
	ctx, stop := signal.NotifyContext(context.Background(), cmdutil.StopSignals()...)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	root := &cobra.Command{
		Use:           "hotbay",
		Short:         "Hotbay gives Mesos tasks their own cards, on hosts whose hardware comes and goes",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("hotbay {{.Version}}\n")
	root.Flags().Bool("version", false, "print the release")
	addGroup := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	addGroup("Jobs", jobcmd.Run(), jobcmd.Jobs(), jobcmd.Logs(), jobcmd.Kill(), servicecmd.Scheduler())
	addGroup("Devices", hostcmd.Devices(), hostcmd.Discover(), hostcmd.Explain(), hostcmd.Cordon(), hostcmd.Uncordon(),
		devcmd.Plugin(), hostcmd.Slurm(), servicecmd.Provider())
	addGroup("Setting up", hostcmd.Init(), hostcmd.Doctor(), servicecmd.Metrics())
	addGroup("Owners", ownercmd.Reserve(), ownercmd.Reclaim())
	addGroup("Without Mesos", devcmd.Demo(), devcmd.Dev(), devcmd.FakeAgent())

	err := root.ExecuteContext(ctx)
	switch exit, chosen := errors.AsType[cmdutil.ExitStatus](err); {
	case chosen:
		if exit.Err != nil {
			fmt.Fprintln(os.Stderr, "hotbay:", exit.Err)
		}
		return exit.Code
	case err == nil, errors.Is(err, syscall.EPIPE):
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "hotbay: interrupted")
		return 130
	default:
		fmt.Fprintln(os.Stderr, "hotbay:", err)
		return 1
	}
}
