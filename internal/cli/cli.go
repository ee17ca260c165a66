// Package cli is the hotbay command, with one file for each verb.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
)

// Main runs the command line, and returns the exit status.
func Main() int {
	// Every signal that would end the program lets it clean up first. SIGPIPE
	// is caught only so that a closed pipe does not end it on the spot.
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	root := &cobra.Command{
		Use:           "hotbay",
		Short:         "Hotbay gives Mesos tasks their own cards, on hosts whose hardware comes and goes",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(cordonCommand(), demoCommand(), devicesCommand(), discoverCommand(), explainCommand(),
		fakeAgentCommand(), pluginCommand(), uncordonCommand())
	switch err := root.ExecuteContext(ctx); {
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

func configFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("config", "", "config `file` (default $HOTBAY_CONFIG, else /etc/hotbay/config.yaml)")
}

// executorFlag returns a function that finds the executor, once flags are parsed.
func executorFlag(cmd *cobra.Command) func() (string, error) {
	const name = "hotbay-executor"
	flag := cmd.Flags().String("executor", "", "the executor's `path` (default: "+name+" beside hotbay, else in $PATH)")
	return func() (string, error) {
		if *flag != "" {
			return exec.LookPath(*flag)
		}
		self, _ := os.Executable()
		for _, candidate := range []string{filepath.Join(filepath.Dir(self), name), name} {
			if path, err := exec.LookPath(candidate); err == nil {
				return path, nil
			}
		}
		return "", fmt.Errorf("%s is neither beside %s nor in $PATH: install it, or pass --executor", name, self)
	}
}
