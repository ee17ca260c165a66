// Package servicecmd has the verbs that run as services.
package servicecmd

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
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/metrics"
	"github.com/hotbay/hotbay/internal/scheduler/gateway"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
	"github.com/hotbay/hotbay/internal/scheduler/server"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/internal/tlsfiles"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

func notRole(name string) bool { return name != mesos.Unreserved && !api.ValidRole(name) }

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
	flags := cmd.Flags()
	flags.StringVar(&s.mesos.Master, "master", "", "the master's `address`: HOST:PORT, several with commas, or zk://HOST:PORT/PATH")
	flags.StringVar(&s.mesos.Principal, "principal", "", "the `name` by which Mesos knows the scheduler")
	s.auth.AddFlags(cmd)
	flags.StringSliceVar(&s.Framework.Roles, "role", nil, "the Mesos `role`, or several (default *)")
	flags.StringVar(&s.Framework.Name, "name", "hotbay", "the framework's `name` in Mesos")
	cmdutil.DurationFlag(cmd, &s.Framework.FailoverTimeout, "failover-timeout", "how long Mesos keeps jobs running without a scheduler")
	flags.StringVar(&s.StateDir, "state-dir", "/var/lib/hotbay/scheduler", "`folder` for the queue")
	flags.StringVar(&s.policyFile, "policy", "", "`file` with projects, weights, admins and tokens")
	flags.BoolVar(&s.allowRoot, "allow-root", false, "let root's jobs run, as root")
	flags.StringVar(&s.socket, "socket", "", "`path` of the API's socket (default $"+cmdutil.SocketVariable+", else "+jobs.DefaultSocket+")")
	flags.StringVar(&s.listen, "listen", "", "also serve the API on this TCP `address`, to those who have a token")
	flags.StringVar(&s.listenTLS.Cert, "tls-cert", "", "PEM `file` with the certificate for --listen")
	flags.StringVar(&s.listenTLS.Key, "tls-key", "", "PEM `file` with its key")
	flags.StringVar(&s.listenTLS.CA, "tls-client-ca", "", "PEM `file` with authorities; --listen then also requires a client certificate from one of them")
	flags.StringVar(&s.streams.Listen, "streams", "", "TCP `address` to which executors connect for input, files and sessions, or off (default: any free port)")
	flags.StringVar(&s.streams.Advertise, "streams-advertise", "", "the `address` at which agents reach --streams, if that is another")
	flags.StringVar(&s.metrics, "metrics", "", "serve /metrics on this TCP `address`, to anyone who can reach it")
	where := flags.StringArray("where", nil, "use only the agents that meet this `constraint`, such as rack=r1; may be repeated")
	buildExecutor := executorFlags(cmd)
	_ = cmd.MarkFlagRequired("master") // it exists
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if s.Framework.Where, err = cmdutil.ParseEach(*where, jobs.ParseWhere); err != nil {
			return fmt.Errorf("--where: %w", err)
		} else if s.Framework.Executor, err = buildExecutor(); err != nil {
			return err
		} else if i := slices.IndexFunc(s.Framework.Roles, notRole); i >= 0 {
			return fmt.Errorf("--role: %q cannot be a role", s.Framework.Roles[i])
		} else if s.Framework.FailoverTimeout <= 0 {
			return errors.New("--failover-timeout must be more than zero, or a restart would kill every job")
		}
		if s.listenTLS.Cert != "" && s.listen == "" {
			return errors.New("--tls-cert is for --listen; the certificate for Mesos is --mesos-cert")
		}
		if s.listenTLS.CA != "" && s.listenTLS.Cert == "" {
			return errors.New("--tls-client-ca needs --listen, --tls-cert and --tls-key")
		}
		if err := s.checkStreams(); err != nil {
			return err
		}
		s.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		s.socket = cmdutil.SocketOr(s.socket)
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
		if e.Need.Amounts["mem"], err = cmdutil.ParseMemory(*mem); err != nil {
			return e, fmt.Errorf("--executor-mem: %w", err)
		} else if !(*cpus >= 0.01 && e.Need.Amounts["mem"] >= 32) {
			return e, errors.New("Mesos gives an executor at least 0.01 cpus and 32MiB") //nolint:staticcheck // a name
		} else if e.Env, err = cmdutil.ParseEnv(*env); err != nil {
			return e, fmt.Errorf("--executor-env: %w", err)
		} else if e.Config != "" && !filepath.IsAbs(e.Config) && e.URI == "" {
			return e, errors.New("--executor-config: give an absolute path, since the executor starts in its sandbox")
		} else if e.URI != "" || e.Image != "" {
			return e, nil
		}
		if e.Path == "" {
			e.Path, err = cmdutil.FindExecutor()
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

// service is a scheduler's settings, as its flags give them.
type service struct {
	queue.Options
	allowRoot      bool
	mesos          scheduler.Options
	auth           cmdutil.MesosAuth
	policyFile     string
	socket, listen string
	socketMode     fs.FileMode
	listenTLS      tlsfiles.Files
	metrics        string
	streams        gateway.Options
}

// ServeLab runs a scheduler for a fake cluster, which only the caller's user can reach.
func ServeLab(ctx context.Context, lab *testbed.Lab, executor, socket string, log *slog.Logger, ready func()) error {
	return service{
		Options: queue.Options{
			StateDir: filepath.Join(lab.Dir, "scheduler"), Log: log,
			Framework: framework.Config{Executor: framework.Executor{Path: executor}, FailoverTimeout: time.Hour},
		},
		mesos:  scheduler.Options{Master: lab.Master.Address(), Principal: lab.Principal, Secret: lab.Secret},
		socket: socket, socketMode: 0o600, allowRoot: true,
	}.serve(ctx, ready)
}

// serve calls ready once the API can be reached.
func (s service) serve(ctx context.Context, ready func()) (err error) {
	syscall.Umask(0o022) // every user must be able to reach the socket
	secret, err := s.auth.Secret()
	s.mesos.Secret = cmp.Or(secret, s.mesos.Secret)
	if err != nil {
		return err
	} else if s.Policy, err = config.OpenPolicy(s.policyFile, s.Log); err != nil {
		return err
	} else if s.mesos.TLS, err = s.auth.TLS(s.mesos.Master); err != nil {
		return err
	} else if s.Mesos, err = scheduler.NewClient(s.mesos); err != nil {
		return err
	}
	defer s.Mesos.Close()
	api := &server.Server{Mesos: s.Mesos, Policy: s.Policy, AllowRoot: s.allowRoot, Log: s.Log}
	if s.streams.Listen != streamsOff {
		s.Invite = func(agent string, url mesos.URL) { api.Gateway.Invite(agent, url) }
	}
	q, err := queue.Open(s.Options)
	if err != nil {
		return nameFlag(err, "--state-dir")
	}
	defer func() { err = errors.Join(err, q.Close()) }()
	api.Queue = q
	stopStreams, err := s.serveStreams(ctx, api)
	if err != nil {
		return err
	}
	defer stopStreams()

	if s.metrics != "" {
		stop, err := s.serveMetrics(ctx, q)
		if err != nil {
			return fmt.Errorf("--metrics: %w", err)
		}
		defer stop()
	}
	socket, err := server.ListenOnSocket(s.socket, cmp.Or(s.socketMode, 0o666))
	if err != nil {
		return nameFlag(err, "--socket")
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
	return api.Serve(ctx, listeners...)
}

// nameFlag helps a user other than root, to whom the default paths are closed.
func nameFlag(err error, flag string) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; give a %s that this user can write", err, flag)
	}
	return err
}

// serveMetrics lets the jobs go on if it fails later.
func (s service) serveMetrics(ctx context.Context, q *queue.Queue) (stop func(), err error) {
	listener, err := listenForMetrics(s.metrics)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := metrics.ServeQueue(ctx, listener, q, s.Log); err != nil {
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
	if s.listenTLS.Cert != "" {
		var err error
		if secure, err = s.listenTLS.Server(); err != nil {
			return nil, err
		}
	}
	listener, err := net.Listen("tcp", s.listen)
	if err != nil {
		return nil, err
	}
	s.Log.Info("listening", "address", listener.Addr(), "tls", secure != nil)
	if secure != nil {
		return tls.NewListener(listener, secure), nil
	} else if address, _ := listener.Addr().(*net.TCPAddr); !address.IP.IsLoopback() {
		s.Log.Warn("tokens cross the network in the clear: give --tls-cert and --tls-key")
	}
	return listener, nil
}
