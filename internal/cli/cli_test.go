package cli

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/devcmd"
	"github.com/hotbay/hotbay/internal/cli/hostcmd"
	"github.com/hotbay/hotbay/internal/cli/jobcmd"
	"github.com/hotbay/hotbay/internal/cli/ownercmd"
	"github.com/hotbay/hotbay/internal/cli/servicecmd"
)

func TestDurationFlags(t *testing.T) {
	find := func(parent *cobra.Command, name string) *cobra.Command {
		cmd, _, _ := parent.Find([]string{name})
		return cmd
	}
	for _, c := range []struct {
		cmd            *cobra.Command
		name, fallback string
	}{
		{jobcmd.Run(), "time", "0"},
		{ownercmd.Reserve(), "for", "0"},
		{ownercmd.Reserve(), "max-wait", "30s"},
		{ownercmd.Reclaim(), "hold", "10m0s"},
		{servicecmd.Scheduler(), "failover-timeout", "168h0m0s"},
		{find(hostcmd.Slurm(), "sweep"), "timeout", "10m0s"},
		{find(devcmd.Plugin(), "check"), "timeout", "10s"},
	} {
		flag := c.cmd.Flag(c.name)
		if flag.DefValue != c.fallback {
			t.Errorf("%s --%s: the default is %s, want %s", c.cmd.Name(), c.name, flag.DefValue, c.fallback)
		}
		for text, want := range map[string]string{"2secs": "2s", "1m30s": "1m30s", "3 days": "72h0m0s", "0": "0", "90": "", "1M": "", "": ""} {
			if err := flag.Value.Set(text); (err != nil) != (want == "") || err == nil && flag.Value.String() != want {
				t.Errorf("%s --%s %q: got %s, %v", c.cmd.Name(), c.name, text, flag.Value, err)
			}
		}
	}
}
