package servicecmd

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

// greet says what "hotbay up" has found, and what to type next. url and page may be empty.
func (u *up) greet(live *config.Live, report api.Report, url, page string) {
	say := func(format string, args ...any) { fmt.Fprintf(u.cmd.OutOrStdout(), format+"\n", args...) }
	root := os.Geteuid() == 0
	sudo := ""
	if root {
		sudo = "sudo "
	}
	say("Hotbay is up on %s, with %g cpus and %.1f GiB for jobs.", show.Text(hostname()), report.Resources["cpus"].Value, report.Resources["mem"].Value/1024)
	switch {
	case !root:
		say("It has no root, so it serves only you, and ISOLATION IS OFF: a job can open any device that you can, and has no limits.")
	case !live.Current().Isolation:
		say("ISOLATION IS OFF, as %s says: a job can open any device that its user can, and has no limits.", live.Path())
	}
	policy := filepath.Join(filepath.Dir(live.Path()), "policy.yaml")
	if _, err := os.Stat(policy); err == nil && u.policyFile == "" {
		say("%s is not in force, nor are its quotas: name it with --policy.", policy)
	}

	byClass := map[string][]string{}
	for class := range live.Current().Chain.Classes {
		byClass[class] = nil
	}
	for _, d := range report.Devices {
		byClass[d.Class] = append(byClass[d.Class], d.NameOrID())
	}
	classes := slices.Sorted(maps.Keys(byClass))
	for _, class := range classes {
		say("  %s: %s", class, someOf(byClass[class]))
	}
	cmdutil.PrintProblems(u.cmd, report)

	say("\nIn another shell, as %s:", u.whoRunsJobs())
	if u.socket != jobs.DefaultSocket && u.socket != cmdutil.OwnSocket() || cmdutil.IsLoggedIn() {
		say("  export %s=%s", cmdutil.SocketVariable, cmdutil.ShellQuote(u.socket))
	}
	if len(classes) == 0 {
		say("  %shotbay init%s    # no class of device is set up yet: plug a card in when it asks", sudo, u.configFlag())
		classes = []string{"card"}
	}
	say("  hotbay run --device %s -- sh -c 'ls -l $HOTBAY_DEVICE_NODES'", classes[0])
	if !root {
		say("  %s=%s hotbay devices%s    # and so for doctor and cordon", config.OwnDirVariable, cmdutil.ShellQuote(u.StateDir), u.configFlag())
	}
	if page != "" {
		say("  hotbay web    # prints a link that logs you in to the web page, at %s", page)
	}
	if url != "" {
		say("\nTo use it from another machine:")
		say("  %shotbay token USER    # here", sudo)
		say("  hotbay login %s    # there", strings.TrimPrefix(url, "https://"))
	}
	say("")
}

func someOf(ids []string) string {
	const most = 8
	switch {
	case len(ids) == 0:
		return "none is plugged in"
	case len(ids) > most:
		return fmt.Sprintf("%s, and %d more", strings.Join(ids[:most], ", "), len(ids)-most)
	default:
		return strings.Join(ids, ", ")
	}
}

func (u *up) whoRunsJobs() string {
	switch {
	case os.Geteuid() != 0:
		return "yourself"
	case u.allowRoot:
		return "any user"
	default:
		return "any user but root"
	}
}

// configFlag is for a command that has to use the same file.
func (u *up) configFlag() string {
	if path := u.Framework.Executor.Env["HOTBAY_CONFIG"]; path != "" {
		return " --config " + cmdutil.ShellQuote(path)
	}
	return ""
}
