// Package cli is the hotbay command. Its verbs are in packages by what they serve:
// jobcmd, clustercmd, hostcmd, ownercmd, servicecmd, statecmd and devcmd.
// Package cmdutil has what they share.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/clustercmd"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/cli/jobcmd"
	"github.com/hotbay/hotbay/internal/version"
)

// group is a section of the help.
type group struct {
	title string
	verbs []*cobra.Command
}

// clientGroups have the verbs that need only a scheduler, which every system gets.
func clientGroups(moreForJobs ...*cobra.Command) []group {
	return []group{
		{"Jobs", append([]*cobra.Command{
			jobcmd.Run(), jobcmd.Lease(), jobcmd.Jobs(), clustercmd.Top(), jobcmd.Logs(), jobcmd.Wait(), jobcmd.Kill(), jobcmd.Login(), jobcmd.Logout(),
		}, moreForJobs...)},
		{"Inside a job", []*cobra.Command{jobcmd.Attach(), jobcmd.Exec(), jobcmd.Copy(), jobcmd.SSHConfig(), jobcmd.SSHProxy()}},
		{"The cluster", []*cobra.Command{clustercmd.Nodes(), clustercmd.Drain(), clustercmd.Undrain(), clustercmd.Usage(), clustercmd.Web()}},
	}
}

// Main runs the command line, and returns the exit status.
func Main() int {
	// Every signal that would end the program lets it clean up first. SIGPIPE
	// is caught only so that a closed pipe does not end it on the spot.
	ctx, stop := signal.NotifyContext(context.Background(), cmdutil.StopSignals()...)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	root := &cobra.Command{
		Use:           "hotbay",
		Short:         "Hotbay gives jobs their own cards and GPUs, on one PC (hotbay up) or on a Mesos cluster",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("hotbay {{.Version}}\n")
	root.Flags().Bool("version", false, "print the release")
	for _, g := range groups() {
		root.AddGroup(&cobra.Group{ID: g.title, Title: g.title + ":"})
		for _, cmd := range g.verbs {
			cmd.GroupID = g.title
			root.AddCommand(cmd)
		}
	}

	err := root.ExecuteContext(ctx)
	switch exit, chosen := errors.AsType[cmdutil.ExitStatus](err); {
	case chosen:
		if exit.Err != nil {
			fmt.Fprintln(os.Stderr, "hotbay:", cmdutil.WithAdvice(exit.Err))
		}
		return exit.Code
	case err == nil, errors.Is(err, syscall.EPIPE):
		return 0
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "hotbay: interrupted")
		return 130
	default:
		fmt.Fprintln(os.Stderr, "hotbay:", cmdutil.WithAdvice(err))
		return 1
	}
}
