package hostcmd

import (
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/cli/clustercmd"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/hostadmin"
	"github.com/hotbay/hotbay/internal/hostapi"
)

// Cordon is "hotbay cordon" on a host.
func Cordon() *cobra.Command { return clustercmd.Cordon(observedHost{}) }

// Uncordon is "hotbay uncordon" on a host.
func Uncordon() *cobra.Command { return clustercmd.Uncordon(storedHost{}) }

// observedHost is this host, once its devices have been found.
type observedHost struct{ cmdutil.ThisHost }

func (observedHost) Do(cmd *cobra.Command, configPath string, act func(hostapi.Host) error) error {
	host, err := cmdutil.ObserveHost(cmd.Context(), configPath)
	if err != nil {
		return err
	}
	defer host.Close()
	syscall.Umask(0o022) // anyone may see what is cordoned
	return act(hostadmin.Host{Config: host.Config, Registry: host.Registry})
}

// storedHost is only this host's state folder, so it waits for no plug-in.
type storedHost struct{ cmdutil.ThisHost }

func (storedHost) Do(_ *cobra.Command, configPath string, act func(hostapi.Host) error) error {
	live, err := config.Open(configPath)
	if err != nil {
		return err
	}
	return act(hostadmin.Host{Config: live})
}
