package hostcmd

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/history"
	"github.com/hotbay/hotbay/internal/show"
)

func showHistory(cmd *cobra.Command, configPath, id string, asJSON bool) error {
	if !api.ValidID(id) {
		return fmt.Errorf("--history: %.80q is not a device's id, as hotbay devices shows them", id)
	}
	live, err := config.Open(configPath)
	if err != nil {
		return err
	}
	events, unread, err := history.Of(live.Current().StateDir, id)
	if err != nil {
		return err
	} else if unread > 0 {
		fmt.Fprintf(cmd.ErrOrStderr(), "Lines of the history that are damaged or from a later release: %d.\n", unread)
	}
	if len(events) == 0 {
		return fmt.Errorf("the history in %s has nothing on %s", live.Current().StateDir, id)
	} else if asJSON {
		for _, event := range events {
			if err := cmdutil.PrintJSON(cmd, event); err != nil {
				return err
			}
		}
		return nil
	}
	rows := [][]string{{"TIME", "EVENT", "TASK", "USER", "FRAMEWORK", "DETAIL"}}
	for _, e := range events {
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
