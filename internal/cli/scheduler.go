package cli

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/batch"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/metrics"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// service is a scheduler's settings, as its flags give them.
type service struct {
	batch.Options
	mesos                  scheduler.Options
	secretFile, policyFile string
	socket, listen         string
	socketMode             fs.FileMode
	certFile, keyFile      string
	metrics                string
}

// notRole finds the usual slips. The master has the last word.
var notRole = regexp.MustCompile(`^$|^-|\s`)

func schedulerCommand() *cobra.Command {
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
	flags := cmd.Flags()
	flags.StringVar(&s.mesos.Master, "master", "", "the master's `address`: HOST:PORT, several with commas, or zk://HOST:PORT/PATH")
	flags.StringVar(&s.mesos.Principal, "principal", "", "the `name` by which Mesos knows the scheduler")
	flags.StringVar(&s.secretFile, "secret-file", "", "`file` with the principal's secret")
	flags.StringSliceVar(&s.Framework.Roles, "role", nil, "the Mesos `role`, or several (default *)")
	flags.StringVar(&s.Framework.Name, "name", "hotbay", "the framework's `name` in Mesos")
	flags.Var((*durationValue)(&s.Framework.FailoverTimeout), "failover-timeout", "how long Mesos keeps jobs running without a scheduler")
	flags.StringVar(&s.StateDir, "state-dir", "/var/lib/hotbay/scheduler", "`folder` for the queue")
	flags.StringVar(&s.policyFile, "policy", "", "`file` with projects, weights, admins and tokens")
	flags.BoolVar(&s.AllowRoot, "allow-root", false, "let root's jobs run, as root")
	flags.StringVar(&s.socket, "socket", "", "`path` of the API's socket (default $"+socketVariable+", else "+jobs.DefaultSocket+")")
	flags.StringVar(&s.listen, "listen", "", "also serve the API on this TCP `address`, to those who have a token")
	flags.StringVar(&s.certFile, "tls-cert", "", "PEM `file` with the certificate for --listen")
	flags.StringVar(&s.keyFile, "tls-key", "", "PEM `file` with its key")
	flags.StringVar(&s.metrics, "metrics", "", "serve /metrics on this TCP `address`, to anyone who can reach it")
	where := flags.StringArray("where", nil, "use only the agents that meet this `constraint`, such as rack=r1; may be repeated")
	buildExecutor := executorFlags(cmd)
	_ = cmd.MarkFlagRequired("master") // it exists
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if s.Framework.Where, err = parseEach(*where, jobs.ParseWhere); err != nil {
			return fmt.Errorf("--where: %w", err)
		} else if s.Framework.Executor, err = buildExecutor(); err != nil {
			return err
		} else if i := slices.IndexFunc(s.Framework.Roles, notRole.MatchString); i >= 0 {
			return fmt.Errorf("--role: %q cannot be a role", s.Framework.Roles[i])
		} else if s.Framework.FailoverTimeout <= 0 {
			return errors.New("--failover-timeout must be more than zero, or a restart would kill every job")
		} else if s.certFile != "" && s.listen == "" {
			return errors.New("--tls-cert is for --listen")
		}
		s.Log, s.socket = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)), socketOr(s.socket)
		return s.serve(cmd.Context(), func() {})
	}
	return cmd
}

// executorFlags returns a function that describes the executor, once flags are parsed.
func executorFlags(cmd *cobra.Command) func() (framework.Executor, error) {
	var e framework.Executor
	flags := cmd.Flags()
	flags.StringVar(&e.Path, "executor", "", "the executor's `path` on the agents (default: that of the hotbay-executor beside hotbay)")
	flags.StringVar(&e.URI, "executor-uri", "", "`URI` from which agents fetch the executor, or an archive of it")
	flags.StringVar(&e.Image, "executor-image", "", "Docker `image` that has the executor")
	flags.StringVar(&e.Config, "executor-config", "", "the executor's config `file` on the agents (default /etc/hotbay/config.yaml)")
	flags.StringVar(&e.Version, "executor-version", "", "any `text`; when it changes, new jobs get new executors (default: a sum of the program here)")
	env := flags.StringArray("executor-env", nil, "`NAME=VALUE` for the executor; may be repeated")
	cpus := flags.Float64("executor-cpus", 0.1, "`number` of CPUs for each executor")
	mem := flags.String("executor-mem", "64MiB", "`size` of each executor's own memory")
	return func() (_ framework.Executor, err error) {
		e.Need.Amounts = map[string]float64{"cpus": *cpus}
		if e.Need.Amounts["mem"], err = parseMemory(*mem); err != nil {
			return e, fmt.Errorf("--executor-mem: %w", err)
		} else if !(*cpus >= 0.01 && e.Need.Amounts["mem"] >= 32) {
			return e, errors.New("Mesos gives an executor at least 0.01 cpus and 32MiB") //nolint:staticcheck // a name
		} else if e.Env, err = parseEnv(*env); err != nil {
			return e, fmt.Errorf("--executor-env: %w", err)
		} else if e.Config != "" && !filepath.IsAbs(e.Config) && e.URI == "" {
			return e, errors.New("--executor-config: give an absolute path, since the executor starts in its sandbox")
		} else if e.URI != "" || e.Image != "" {
			return e, nil
		}
		if e.Path == "" {
			e.Path, err = findExecutor()
		} else if strings.Contains(e.Path, "/") {
			e.Path, err = filepath.Abs(e.Path)
		}
		e.Version = cmp.Or(e.Version, sumOf(e.Path))
		return e, err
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

// readSecret returns "" if no file is named.
func readSecret(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	data, err := os.ReadFile(path)
	if secret := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff")); secret != "" {
		return secret, nil
	}
	return "", fmt.Errorf("--secret-file: %w", cmp.Or(err, errors.New("it is empty")))
}

// serve calls ready once the API can be reached.
func (s service) serve(ctx context.Context, ready func()) (err error) {
	syscall.Umask(0o022) // every user must be able to reach the socket
	secret, err := readSecret(s.secretFile)
	if s.mesos.Secret = cmp.Or(secret, s.mesos.Secret); err != nil {
		return err
	} else if s.Policy, err = config.OpenPolicy(s.policyFile, s.Log); err != nil {
		return err
	} else if s.Mesos, err = scheduler.NewClient(s.mesos); err != nil {
		return err
	}
	defer s.Mesos.Close()
	queue, err := batch.Open(s.Options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, queue.Close()) }()

	if s.metrics != "" {
		stop, err := s.serveMetrics(ctx, queue)
		if err != nil {
			return fmt.Errorf("--metrics: %w", err)
		}
		defer stop()
	}
	socket, err := batch.ListenOnSocket(s.socket, cmp.Or(s.socketMode, 0o666))
	if err != nil {
		return err
	}
	listeners := []net.Listener{socket}
	s.Log.Info("listening", "socket", s.socket)
	if s.listen != "" {
		tcp, err := s.listenOnTCP()
		if err != nil {
			return errors.Join(fmt.Errorf("--listen: %w", err), socket.Close())
		}
		listeners = append(listeners, tcp)
	}
	ready()
	return queue.Serve(ctx, listeners...)
}

// serveMetrics lets the jobs go on if it fails later.
func (s service) serveMetrics(ctx context.Context, queue *batch.Scheduler) (stop func(), err error) {
	listener, err := listenForMetrics(s.metrics)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := metrics.ServeQueue(ctx, listener, queue, s.Log); err != nil {
			s.Log.Error("metrics are no longer served", "error", err)
		}
	})
	return func() {
		cancel()
		serving.Wait()
	}, nil
}

func (s service) listenOnTCP() (net.Listener, error) {
	if len(s.Policy().Tokens) == 0 {
		return nil, errors.New("TCP needs tokens: give some user a token_sha256 in the --policy file")
	}
	var secure *tls.Config
	if s.certFile != "" {
		certificate, err := tls.LoadX509KeyPair(s.certFile, s.keyFile)
		if err != nil {
			return nil, err
		}
		secure = &tls.Config{Certificates: []tls.Certificate{certificate}}
	}
	listener, err := net.Listen("tcp", s.listen)
	if err != nil {
		return nil, err
	}
	s.Log.Info("listening", "address", listener.Addr(), "tls", secure != nil)
	if address, _ := listener.Addr().(*net.TCPAddr); secure != nil {
		return tls.NewListener(listener, secure), nil
	} else if !address.IP.IsLoopback() {
		s.Log.Warn("tokens cross the network in the clear: give --tls-cert and --tls-key")
	}
	return listener, nil
}
