package cli

import (
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/bubble"
)

func TestDurationFlags(t *testing.T) {
	for _, c := range []struct {
		cmd            *cobra.Command
		name, fallback string
	}{
		{runCommand(), "time", "0"},
		{reserveCommand(), "for", "0"},
		{reserveCommand(), "max-wait", "30s"},
		{reclaimCommand(), "hold", "10m0s"},
		{schedulerCommand(), "failover-timeout", "168h0m0s"},
		{sweepCommand(), "timeout", "10m0s"},
		{pluginCommand().Commands()[0], "timeout", "10s"},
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

func TestMomentsFromNow(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		for text, want := range map[string]time.Duration{"+2h": 2 * time.Hour, "+2days": 48 * time.Hour, "2h": 0, "+-2h": 0, "+2": 0} {
			if got, err := parseMoment(text); (err != nil) != (want == 0) || err == nil && time.Until(got) != want {
				t.Errorf("%q: got %s, %v", text, got, err)
			}
		}
	})
}
