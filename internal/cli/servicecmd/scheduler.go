// Package servicecmd has the verbs that run as services.
package servicecmd

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/server"
)

// Scheduler is "hotbay scheduler".
func Scheduler() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scheduler --master HOST:PORT",
		Short: "Run a Mesos framework that queues jobs for hotbay run",
		Long: `Scheduler keeps Hotbay's executor on each agent, and places jobs where their
devices are free. Its queue is in the state folder. Jobs run on when it stops, and
the next scheduler with that folder takes them over.`,
		Example: `  hotbay scheduler --master zk://zk1,zk2,zk3/mesos --role lab --principal lab --secret-file /etc/hotbay/secret`,
		Args:    cobra.NoArgs,
	}
	var s service
	s.Framework.FailoverTimeout = 7 * 24 * time.Hour
	s.addFlags(cmd)
	s.web.Add(cmd, false)
	flags := cmd.Flags()
	flags.StringVar(&s.mesos.Master, "master", "", "the master's `address`: HOST:PORT, several with commas, or zk://HOST:PORT/PATH")
	flags.StringVar(&s.mesos.Principal, "principal", "", "the `name` by which Mesos knows the scheduler")
	s.auth.AddFlags(cmd)
	flags.StringVar(&s.Framework.Name, "name", "hotbay", "the framework's `name` in Mesos")
	cmdutil.DurationFlag(cmd, &s.Framework.FailoverTimeout, "failover-timeout", "how long Mesos keeps jobs running without a scheduler")
	flags.StringVar(&s.streams.Listen, "streams", "", "TCP `address` to which executors connect for input, files and sessions, or off (default: any free port)")
	flags.StringVar(&s.streams.Advertise, "streams-advertise", "", "the `address` at which agents reach --streams, if that is another")
	where := flags.StringArray("where", nil, "use only the agents that meet this `constraint`, such as rack=r1; may be repeated")
	flags.StringVar(&s.Framework.Executor.URI, "executor-uri", "", "`URI` from which agents fetch the executor, or an archive of it")
	flags.StringVar(&s.Framework.Executor.Image, "executor-image", "", "Docker `image` that has the executor")
	flags.StringVar(&s.Framework.Executor.Config, "executor-config", "", "the executor's config `file` on the agents (default /etc/hotbay/config.yaml)")
	completeExecutor := executorFlags(cmd, &s.Framework.Executor)
	_ = cmd.MarkFlagRequired("master") // it exists
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if s.Framework.Where, err = cmdutil.ParseEach(*where, jobs.ParseWhere); err != nil {
			return fmt.Errorf("--where: %w", err)
		} else if err := cmp.Or(completeExecutor(), s.checkFlags(), s.checkStreams()); err != nil {
			return err
		} else if s.Framework.FailoverTimeout <= 0 {
			return errors.New("--failover-timeout must be more than zero, or a restart would kill every job")
		}
		s.Log = logTo(cmd)
		s.socket = cmdutil.SocketOr(s.socket)
		return s.serve(cmd.Context(), func(*server.Server) error { return nil })
	}
	return cmd
}

// executorFlags returns a function that completes the executor, once flags are parsed.
func executorFlags(cmd *cobra.Command, e *framework.Executor) func() error {
	flags := cmd.Flags()
	flags.StringVar(&e.Path, "executor", "", "the executor's `path` on the agents (default: that of the hotbay-executor beside hotbay)")
	flags.StringVar(&e.Version, "executor-version", "", "any `text`; when it changes, new jobs get new executors (default: a sum of the program here)")
	env := flags.StringArray("executor-env", nil, "`NAME=VALUE` for the executor; may be repeated")
	cpus := flags.Float64("executor-cpus", 0.1, "`number` of CPUs for each executor")
	mem := flags.String("executor-mem", "64MiB", "`size` of each executor's own memory")
	return func() (err error) {
		e.Need.Amounts = map[string]float64{"cpus": *cpus}
		if e.Need.Amounts["mem"], err = cmdutil.ParseMemory(*mem); err != nil {
			return fmt.Errorf("--executor-mem: %w", err)
		} else if !(*cpus >= 0.01 && e.Need.Amounts["mem"] >= 32) {
			return errors.New("Mesos gives an executor at least 0.01 cpus and 32MiB") //nolint:staticcheck // a name
		} else if e.Env, err = cmdutil.ParseEnv(*env); err != nil {
			return fmt.Errorf("--executor-env: %w", err)
		} else if e.Config != "" && !filepath.IsAbs(e.Config) && e.URI == "" {
			return errors.New("--executor-config: give an absolute path, since the executor starts in its sandbox")
		} else if e.URI != "" || e.Image != "" {
			return nil
		}
		if e.Path == "" {
			e.Path, err = cmdutil.FindExecutor()
		} else if strings.Contains(e.Path, "/") {
			e.Path, err = filepath.Abs(e.Path)
		}
		e.Version = cmp.Or(e.Version, sumOf(e.Path))
		return err
	}
}

// sumOf is "" for a file that only the agents have.
func sumOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return ""
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
