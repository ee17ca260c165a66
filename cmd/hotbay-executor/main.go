// Hotbay-executor is the executor that a Mesos agent starts. It takes its
// settings from the agent's environment and from Hotbay's config file.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/executor"
	"github.com/hotbay/hotbay/internal/node"
	"github.com/hotbay/hotbay/internal/version"
	"github.com/hotbay/hotbay/mesos"
)

func main() {
	cgroup.RunShim()

	syscall.Umask(0o022) // anyone may read the ledger, and only we may write it

	configPath := flag.String("config", "", "config `file` (default $HOTBAY_CONFIG, else /etc/hotbay/config.yaml)")
	printVersion := flag.Bool("version", false, "print the release")
	flag.Parse()
	if *printVersion {
		fmt.Println("hotbay-executor", version.String())
	} else if err := run(*configPath); err != nil {
		fmt.Fprintln(os.Stderr, "hotbay-executor:", err)
		os.Exit(1)
	}
}

func run(configPath string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	defer stop()
	// Marathon puts the app's cmd here. The task brings it too.
	if flag.NArg() > 0 && os.Getenv("MARATHON_APP_ID") == "" {
		return fmt.Errorf("unexpected argument %q; the commands for people are in hotbay", flag.Arg(0))
	}
	env, err := mesos.ParseEnvironment(os.Getenv)
	if err != nil {
		return err
	}

	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	host, opts, err := node.StartExecutor(configPath, env, log)
	if err != nil {
		executor.Refuse(ctx, env, log, err)
		return err
	}
	err = executor.Run(ctx, opts)
	return errors.Join(err, host.Close())
}
