// Package cli is the hotbay command, with one file for each verb.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/internal/leaf/text"
	"github.com/hotbay/hotbay/internal/version"
)

// Main runs the command line, and returns the exit status.
func Main() int {
	// Every signal that would end the program lets it clean up first. SIGPIPE
	// is caught only so that a closed pipe does not end it on the spot.
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals()...)
	defer stop()
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	root := &cobra.Command{
		Use:           "hotbay",
		Short:         "Hotbay gives Mesos tasks their own cards, on hosts whose hardware comes and goes",
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("hotbay {{.Version}}\n")
	root.Flags().Bool("version", false, "print the release")
	addGroup := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, cmd := range commands {
			cmd.GroupID = title
			root.AddCommand(cmd)
		}
	}
	addGroup("Jobs", runCommand(), jobsCommand(), logsCommand(), killCommand(), schedulerCommand())
	addGroup("Devices", devicesCommand(), discoverCommand(), explainCommand(), cordonCommand(), uncordonCommand(), pluginCommand(), slurmCommand(), providerCommand())
	addGroup("Setting up", initCommand(), doctorCommand(), metricsCommand())
	addGroup("Owners", reserveCommand(), reclaimCommand())
	addGroup("Without Mesos", demoCommand(), devCommand(), fakeAgentCommand())

	err := root.ExecuteContext(ctx)
	switch exit, chosen := errors.AsType[exitStatus](err); {
	case chosen:
		if exit.err != nil {
			fmt.Fprintln(os.Stderr, "hotbay:", exit.err)
		}
		return exit.code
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

// stopSignals leaves SIGHUP alone under nohup.
func stopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	}
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
}

// exitStatus ends the program with a status of its choosing. err may be nil.
type exitStatus struct {
	code int
	err  error
}

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d: %v", e.code, e.err) }

func configFlag(cmd *cobra.Command) *string {
	return cmd.Flags().String("config", "", "config `file` (default $HOTBAY_CONFIG, else /etc/hotbay/config.yaml)")
}

// executorFlag returns a function that finds the executor, once flags are parsed.
func executorFlag(cmd *cobra.Command) func() (string, error) {
	flag := cmd.Flags().String("executor", "", "the executor's `path` (default: hotbay-executor beside hotbay, else in $PATH)")
	return func() (string, error) {
		if *flag == "" {
			return findExecutor()
		}
		path, err := exec.LookPath(*flag)
		if err != nil {
			return "", err
		}
		return filepath.Abs(path)
	}
}

func findExecutor() (string, error) {
	const name = "hotbay-executor"
	self, _ := os.Executable()
	for _, candidate := range []string{filepath.Join(filepath.Dir(self), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is neither beside %s nor in $PATH: install it, or pass --executor", name, self)
}

// readSecret returns "" if no file is named.
func readSecret(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	data, err := os.ReadFile(path)
	if secret := strings.TrimSpace(string(text.Decode(data))); secret != "" {
		return secret, nil
	}
	return "", fmt.Errorf("--secret-file: %w", cmp.Or(err, errors.New("it is empty")))
}
