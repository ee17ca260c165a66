package clustercmd

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/cli/jobcmd"
	"github.com/hotbay/hotbay/internal/history"
	"github.com/hotbay/hotbay/internal/hostapi"
	"github.com/hotbay/hotbay/internal/show"
)

// DevicesView is how "hotbay devices" has been asked to show them.
type DevicesView struct{ JSON, Watch, Wide bool }

// Devices is "hotbay devices". local and showLocal are nil on a system that is only a client.
func Devices(local Local, showLocal func(cmd *cobra.Command, configPath string, view DevicesView) error) *cobra.Command {
	cmd := &cobra.Command{Use: "devices", Short: "Show the devices of the cluster, and who holds them", Args: cobra.NoArgs}
	target := NewTarget(cmd, local)
	var view DevicesView
	flags := cmd.Flags()
	flags.BoolVar(&view.JSON, "json", false, "print JSON, one document on each line")
	flags.BoolVarP(&view.Watch, "watch", "w", false, "go on to print each change, until interrupted")
	flags.BoolVar(&view.Wide, "wide", false, "cut nothing short, and add each holder's task and framework")
	if local == nil {
		flags.Bool("cluster", true, "ask the scheduler, as it always does on this system")
	} else {
		flags.Bool("cluster", false, "ask the scheduler; --cluster=false looks at this host")
	}
	historyOf := flags.String("history", "", "show the past of the device with this `id` or name")
	cmd.MarkFlagsMutuallyExclusive("history", "watch")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case flags.Changed("history"):
			return showHistory(cmd, target, *historyOf, view.JSON)
		case flags.Changed("agent"):
			return errors.New("--agent goes with --history")
		case !target.IsRemote():
			return showLocal(cmd, target.ConfigPath(), view)
		}
		client, err := target.Connect()
		if err != nil {
			return err
		}
		return jobcmd.ShowCluster(cmd, client, view.JSON, view.Watch, view.Wide)
	}
	return cmd
}

func showHistory(cmd *cobra.Command, target *Target, device string, asJSON bool) error {
	if !api.ValidID(device) {
		return fmt.Errorf("--history: %.80q is not a device's id, as hotbay devices shows them", device)
	}
	return target.do(deviceSubject(device), func(host place) error {
		past, err := host.History(cmd.Context(), device)
		if err != nil {
			return err
		}
		if past.Unread > 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "Lines of the history that are damaged or from a later release: %d.\n", past.Unread)
		}
		if past.Omitted > 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "Earlier events, which only the host itself shows: %d.\n", past.Omitted)
		}
		if len(past.Events) == 0 {
			return fmt.Errorf("the history%s has nothing on %s", host.on(), device)
		}
		return printHistory(cmd, past, asJSON)
	})
}

func printHistory(cmd *cobra.Command, past hostapi.History, asJSON bool) error {
	if asJSON {
		for _, event := range past.Events {
			if err := cmdutil.PrintJSON(cmd, event); err != nil {
				return err
			}
		}
		return nil
	}
	rows := [][]string{{"TIME", "EVENT", "TASK", "USER", "FRAMEWORK", "DETAIL"}}
	for _, e := range past.Events {
		rows = append(rows, []string{e.Time.Local().Format(time.DateTime), string(e.Kind), e.Holder.Task, e.Holder.User, e.Holder.Framework, detailOf(e)})
	}
	return show.Table(cmd.OutOrStdout(), rows)
}

func detailOf(e history.Event) (detail string) {
	switch {
	case e.Kind == history.Ended:
		return fmt.Sprintf("%s: %s", e.Outcome, e.Cause)
	case e.State != "":
		detail = fmt.Sprintf("%s: %s", e.State, e.Reason)
	case e.Kind == history.Changed:
		detail = "in service"
	}
	if e.Late && detail != "" {
		return detail + " (then or earlier)"
	} else if e.Late {
		return "then or earlier"
	}
	return detail
}
