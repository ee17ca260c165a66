package servicecmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/engine"
	"github.com/hotbay/hotbay/internal/engine/master"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/internal/provider"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/runner/sandbox"
	"github.com/hotbay/hotbay/internal/scheduler/server"
	"github.com/hotbay/hotbay/mesos"
)

// Up is "hotbay up".
func Up() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Serve this host's devices to its users, with no Mesos",
		Long: `Up runs the scheduler and the executor on this one host, until it is interrupted. Jobs
run on when it stops, and the next one takes them over.

As root it serves every user, and confines each job to its own devices. Without root it
serves only you, confines nothing, and keeps its socket and its state in ~/.local/state/hotbay.`,
		Example: `  sudo hotbay up
  sudo hotbay up --listen :9850    # then: sudo hotbay token USER`,
		Args: cobra.NoArgs,
	}
	u := &up{cmd: cmd}
	u.addFlags(cmd)
	u.web.Add(cmd, true)
	u.configPath = cmdutil.ConfigFlag(cmd)
	cmd.Flags().Float64Var(&u.cpus, "cpus", 0, "`number` of CPUs for jobs (default: all)")
	cmd.Flags().StringVar(&u.mem, "mem", "", "memory for jobs, as a `size` (default: all but 1GiB, and at least half)")
	completeExecutor := executorFlags(cmd, &u.Framework.Executor)
	cmd.RunE = func(*cobra.Command, []string) error {
		if err := cmp.Or(completeExecutor(), u.checkFlags(), u.choosePaths()); err != nil {
			return err
		} else if _, err := exec.LookPath(u.Framework.Executor.Path); err != nil {
			return fmt.Errorf("--executor: %w", err)
		}
		return u.run(cmd.Context())
	}
	return cmd
}

// up is a scheduler together with an engine.
type up struct {
	service
	cmd        *cobra.Command
	configPath *string
	cpus       float64
	mem        string
}

// choosePaths gives a user other than root a host of their own.
func (u *up) choosePaths() (err error) {
	if os.Geteuid() != 0 {
		own := cmdutil.OwnDir()
		if !u.cmd.Flags().Changed("state-dir") {
			u.StateDir = own
		}
		u.socket = cmp.Or(u.socket, os.Getenv(cmdutil.SocketVariable), cmdutil.OwnSocket())
		u.socketMode = 0o600
		if u.StateDir == "" || u.socket == "" {
			return errors.New("there is no home folder: give --state-dir and --socket")
		}
	}
	u.socket = cmdutil.SocketOr(u.socket)
	if strings.Contains(u.socket, "://") {
		return fmt.Errorf("%s is not a socket's path: unset $%s, or give --socket", u.socket, cmdutil.SocketVariable)
	} else if u.StateDir, err = filepath.Abs(u.StateDir); err != nil {
		return err
	}
	env := u.Framework.Executor.Env // a change to this replaces the executor
	if os.Geteuid() != 0 {
		env[config.OwnDirVariable] = u.StateDir
		err = cmp.Or(os.MkdirAll(u.StateDir, 0o700), os.Setenv(config.OwnDirVariable, u.StateDir))
	}
	// The executor starts in its sandbox. Unlike --config, the variable may name a file that has yet to be made.
	if named := cmp.Or(*u.configPath, os.Getenv("HOTBAY_CONFIG")); named != "" && err == nil {
		env["HOTBAY_CONFIG"], err = filepath.Abs(named)
	}
	return err
}

func (u *up) run(ctx context.Context) error {
	syscall.Umask(0o022)
	u.Log = logTo(u.cmd)
	live, err := config.Open(*u.configPath)
	if err != nil {
		return err
	}
	lock, err := lockHost(live.Current().RunDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	report, err := observe(ctx, *u.configPath)
	if err != nil {
		return err
	}
	opts, err := u.engineOptions(live, report)
	if err != nil {
		return err
	}
	u.Framework.FailoverTimeout, u.ownTLS, u.mesos = engine.RecoveryTimeout, true, engine.Client(opts.Dir)
	defer runner.Background(ctx, func(ctx context.Context) { live.Follow(ctx, u.logEdit) })()

	// The engine starts only once the scheduler has the lock on their folder.
	var running *engine.Engine
	var scheduler *server.Server
	stopCollecting := func() {}
	err = u.serve(ctx, func(s *server.Server) (err error) {
		if os.Geteuid() == 0 && !live.Current().Isolation {
			err = os.Chmod(u.StateDir, 0o711) // an unconfined job passes through it to its folder
		}
		if err == nil {
			running, err = engine.Start(opts)
		}
		if err != nil {
			return fmt.Errorf("start the engine: %w", err)
		}
		scheduler, stopCollecting = s, runner.Background(ctx, running.Collect)
		u.greet(live, report, s.URL, webURL(s))
		return nil
	})
	stopCollecting()
	if running == nil {
		return err
	}
	byState, _, _ := scheduler.Queue.Stats()
	return errors.Join(err, u.stop(running, byState[jobs.Starting]+byState[jobs.Running], byState[jobs.Waiting]))
}

func (u *up) logEdit(_ config.Config, problem error) {
	if problem != nil {
		u.Log.Error("the config was edited", "problem", problem)
	}
}

// lockHost refuses a second "hotbay up", which would hand out the same CPUs and memory again.
func lockHost(runDir string) (*os.File, error) {
	if err := os.MkdirAll(runDir, 0o755); err != nil {
		return nil, err
	}
	lock, err := flock.Open(filepath.Join(runDir, "up.lock"))
	if err != nil {
		return nil, err
	}
	if err = flock.Try(lock, flock.Exclusive); errors.Is(err, flock.ErrLocked) {
		err = fmt.Errorf("hotbay up is running on this host already, perhaps as the service hotbay: it has %s", lock.Name())
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func observe(ctx context.Context, configPath string) (api.Report, error) {
	host, err := cmdutil.GlanceAtHost(ctx, configPath)
	if err != nil {
		return api.Report{}, err
	}
	defer host.Close()
	return host.Report(), nil
}

// engineOptions offer what discovery has found, and what the executor needs on top of that.
func (u *up) engineOptions(live *config.Live, report api.Report) (engine.Options, error) {
	if u.cmd.Flags().Changed("cpus") {
		report.Resources["cpus"] = api.Amount{Value: u.cpus}
	}
	if u.cmd.Flags().Changed("mem") {
		mem, err := cmdutil.ParseMemory(u.mem)
		if err != nil {
			return engine.Options{}, fmt.Errorf("--mem: %w", err)
		}
		report.Resources["mem"] = api.Amount{Value: mem}
	}
	if cpus, mem := report.Resources["cpus"].Value, report.Resources["mem"].Value; !(0.01 <= cpus && cpus <= 1e6 && 32 <= mem && mem <= 1e12) {
		return engine.Options{}, errors.New("jobs need from 0.01 to a million cpus, and from 32MiB of memory: see --cpus and --mem")
	}
	var resources []mesos.Resource
	if _, listed := report.Resources["ports"]; !listed {
		resources = append(resources, master.DefaultPorts())
	}
	for _, name := range slices.Sorted(maps.Keys(report.Resources)) {
		resources = append(resources, provider.Resource(name, report.Resources[name]))
	}
	return engine.Options{
		Dir: filepath.Join(u.StateDir, "engine"), Hostname: hostname(), Log: u.Log,
		Resources:     mesos.Add(resources, u.Framework.Executor.Overhead()),
		Cgroups:       live.Current().Isolation,
		KeepSandboxes: func() time.Duration { return cmp.Or(live.Current().Executor.KeepFolders, sandbox.DefaultKeep) },
	}, nil
}

// stop leaves the executors running if they have jobs. When the host is going down it ends
// those in order, so that they are run again and not taken to have failed.
func (u *up) stop(running *engine.Engine, active, waiting int) error {
	state, _ := exec.Command("systemctl", "is-system-running").Output() // without systemd it says nothing
	switch out := u.cmd.OutOrStdout(); {
	case active == 0:
		fmt.Fprintf(out, "Stopped. No job is running. Jobs that wait for the next hotbay up: %d.\n", waiting)
	case string(state) == "stopping\n":
		fmt.Fprintf(out, "The host is going down, so %d running jobs are ended. The next hotbay up runs them again, if they have a retry left.\n", active)
	default:
		fmt.Fprintf(out, "Stopped. Running jobs (%d) go on, for up to a week, and %d wait. The next hotbay up takes them over.\n", active, waiting)
		return nil
	}
	return running.Shutdown()
}
