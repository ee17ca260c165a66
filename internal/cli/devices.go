package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/show"
)

func devicesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "devices",
		Short: "Show the devices of this host or of the cluster, and who holds them",
		Long: `Devices shows each device on this host with its state and its holder, whichever
executor that is under. It works with no executor running, and changes nothing.

With --cluster or --socket it asks the scheduler for those of every agent. That is
also the default while $HOTBAY_SOCKET is set, unless --config is given.

With --history it shows when one device of this host came and went, and who had it.`,
		Args: cobra.NoArgs,
	}
	configPath := configFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print JSON, one document on each line")
	watch := cmd.Flags().BoolP("watch", "w", false, "go on to print each change, until interrupted")
	connect := clientFlag(cmd)
	cluster := cmd.Flags().Bool("cluster", false, "ask the scheduler; --cluster=false looks at this host")
	cmd.MarkFlagsMutuallyExclusive("config", "socket")
	historyOf := cmd.Flags().String("history", "", "show the past of the device with this `id`")
	for _, other := range []string{"watch", "socket", "cluster"} {
		cmd.MarkFlagsMutuallyExclusive("history", other)
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("history") {
			return showHistory(cmd, *configPath, *historyOf, *asJSON)
		}
		if !cmd.Flags().Changed("cluster") {
			*cluster = cmd.Flags().Changed("socket") || os.Getenv(socketVariable) != "" && *configPath == ""
		}
		if *cluster {
			client, err := connect()
			if err != nil {
				return err
			}
			return showCluster(cmd, client, *asJSON, *watch)
		}
		host, err := observeHost(cmd.Context(), *configPath)
		if err != nil {
			return err
		}
		defer host.Close()
		last, changed := host.report(1)
		err = host.print(cmd, last, *asJSON, columns{[]string{"TASK", "USER", "FRAMEWORK", "REASON"}, holders})
		for err == nil && *watch {
			select {
			case <-cmd.Context().Done():
				return nil
			case <-changed:
			}
			var now api.Report
			now, changed = host.report(last.Generation + 1)
			if diff, differs := last.Diff(now); differs {
				last, err = now, printChanges(cmd.OutOrStdout(), diff, *asJSON)
			}
		}
		return err
	}
	return cmd
}

func holders(d api.Device) []string {
	var tasks, users, frameworks []string
	for _, h := range d.Holders {
		tasks, users, frameworks = append(tasks, h.Task), append(users, h.User), append(frameworks, h.Framework)
	}
	reason := d.Reason
	if len(d.Holders) > 0 && reason == "held by task "+strings.Join(tasks, " and task ") {
		reason = "" // the other columns say it
	}
	return []string{strings.Join(tasks, ","), strings.Join(users, ","), strings.Join(frameworks, ","), reason}
}

func printChanges(w io.Writer, diff api.Report, asJSON bool) error {
	if asJSON {
		return json.NewEncoder(w).Encode(diff)
	}
	for _, line := range show.Changes(diff) {
		if _, err := fmt.Fprintln(w, time.Now().Format(time.TimeOnly), line); err != nil {
			return err
		}
	}
	return nil
}
