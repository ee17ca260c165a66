package jobcmd

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
)

// sshDomain follows a job's id in its host name.
const sshDomain = ".hotbay"

// sshConfig checks no key, since it is the scheduler that vouches for the other end.
const sshConfig = `Host *%s
	ProxyCommand %s ssh-proxy --socket %s %%n
	StrictHostKeyChecking no
	UserKnownHostsFile %s
	LogLevel ERROR
`

// SSHConfig is "hotbay ssh-config".
func SSHConfig() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ssh-config",
		Short: "Print what lets ssh, scp and rsync reach your jobs",
		Long: `Ssh-config prints a section for ~/.ssh/config, with which job 42 is the host 42.hotbay.
It has no secret: a token is read from your login or $HOTBAY_TOKEN at each connection.`,
		Example: `  hotbay ssh-config >> ~/.ssh/config
  ssh 42.hotbay
  rsync -a src/ 42.hotbay:src/`,
		Args: cobra.NoArgs,
	}
	cmdutil.ClientFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		login, err := cmdutil.FindLogin(cmd.Flag("socket").Value.String())
		if err != nil {
			return err
		}
		self, err := os.Executable()
		socket := login.Address
		if err == nil && !strings.Contains(socket, "://") {
			socket, err = filepath.Abs(socket)
		}
		if err != nil {
			return err
		} else if strings.ContainsAny(self+socket, "\r\n") {
			return fmt.Errorf("a line of ssh's config cannot have %q and %q", self, socket)
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), sshConfig, sshDomain, proxyWord(self), proxyWord(socket), os.DevNull)
		return err
	}
	return cmd
}

// proxyWord makes s one word of a ProxyCommand.
func proxyWord(s string) string {
	s = strings.ReplaceAll(s, "%", "%%")
	if runtime.GOOS == "windows" {
		return `"` + s + `"`
	}
	return cmdutil.ShellQuote(s)
}

// SSHProxy is "hotbay ssh-proxy", which ssh runs.
func SSHProxy() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ssh-proxy JOB",
		Short: "Connect standard input and output to the SSH server in a job; see ssh-config",
		Args:  cobra.ExactArgs(1),
	}
	connect := cmdutil.ClientFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		l, job, err := linkTo(cmd, connect, strings.TrimSuffix(args[0], sshDomain))
		if err != nil {
			return err
		}
		ctx, stop := context.WithCancel(cmd.Context())
		defer stop()
		go l.keepAlive(ctx, job)
		stream, err := l.open(ctx, api.StreamSSH)
		if err != nil {
			return err
		}
		go func() {
			_, _ = io.Copy(stream, os.Stdin)
			stop()
		}()
		_, _ = io.Copy(cmd.OutOrStdout(), stream) // ssh says that the connection has ended
		return nil
	}
	return cmd
}
