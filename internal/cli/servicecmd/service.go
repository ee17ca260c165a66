package servicecmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"path/filepath"
	"slices"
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
	"github.com/hotbay/hotbay/internal/scheduler/nodes"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
	"github.com/hotbay/hotbay/internal/scheduler/server"
	"github.com/hotbay/hotbay/internal/scheduler/tokens"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/internal/tlsfiles"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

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
	web            WebFlags
	// ownTLS has --listen use a certificate of the scheduler's own, unless it is given one.
	ownTLS bool
}

// addFlags adds those that make sense with Mesos and without.
func (s *service) addFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVar(&s.Framework.Roles, "role", nil, "the Mesos `role`, or several (default *)")
	flags.StringVar(&s.StateDir, "state-dir", "/var/lib/hotbay/scheduler", "`folder` for the queue")
	flags.StringVar(&s.policyFile, "policy", "", "`file` with projects, weights, admins and tokens")
	flags.BoolVar(&s.allowRoot, "allow-root", false, "let root's jobs run, as root")
	flags.StringVar(&s.socket, "socket", "", "`path` of the API's socket (default $"+cmdutil.SocketVariable+", else "+jobs.DefaultSocket+")")
	flags.StringVar(&s.listen, "listen", "", "also serve the API on this TCP `address`, to those who have a token")
	flags.StringVar(&s.listenTLS.Cert, "tls-cert", "", "PEM `file` with the certificate for --listen and --web")
	flags.StringVar(&s.listenTLS.Key, "tls-key", "", "PEM `file` with its key")
	flags.StringVar(&s.listenTLS.CA, "tls-client-ca", "", "PEM `file` with authorities; --listen and --web then also require a client certificate from one of them")
	flags.StringVar(&s.metrics, "metrics", "", "serve /metrics on this TCP `address`, to anyone who can reach it")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
}

func notRole(name string) bool { return name != mesos.Unreserved && !api.ValidRole(name) }

func (s *service) checkFlags() error {
	switch i := slices.IndexFunc(s.Framework.Roles, notRole); {
	case i >= 0:
		return fmt.Errorf("--role: %q cannot be a role", s.Framework.Roles[i])
	case s.listenTLS.Cert != "" && s.listen == "" && (s.web.address == "" || s.web.address == webOff):
		return errors.New("--tls-cert is for --listen or --web; the certificate for Mesos is --mesos-cert")
	case s.listenTLS.CA != "" && s.listenTLS.Cert == "":
		return errors.New("--tls-client-ca needs --listen, --tls-cert and --tls-key")
	default:
		return s.web.Check()
	}
}

func logTo(cmd *cobra.Command) *slog.Logger {
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
}

// ServeLab runs a scheduler for a fake cluster, which only the caller's user can reach.
func ServeLab(ctx context.Context, lab *testbed.Lab, executor, socket string, web WebFlags, log *slog.Logger, ready func(webURL string)) error {
	return service{
		Options: queue.Options{
			StateDir: filepath.Join(lab.Dir, "scheduler"), Log: log,
			Framework: framework.Config{Executor: framework.Executor{Path: executor}, FailoverTimeout: time.Hour},
		},
		mesos:  scheduler.Options{Master: lab.Master.Address(), Principal: lab.Principal, Secret: lab.Secret},
		socket: socket, socketMode: 0o600, allowRoot: true, web: web,
	}.serve(ctx, func(s *server.Server) error {
		ready(webURL(s))
		return nil
	})
}

// serve calls ready once it has the state folder and its listeners, and before it schedules.
func (s service) serve(ctx context.Context, ready func(*server.Server) error) (err error) {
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
	if api.Nodes, err = nodes.Open(s.StateDir, s.Mesos, s.Framework.Roles); err != nil {
		return nameFlag(err, "--state-dir")
	}
	s.Framework.Drained = api.Nodes.Drains.Reason
	q, err := queue.Open(s.Options)
	if err != nil {
		return nameFlag(err, "--state-dir")
	}
	defer func() { err = errors.Join(err, q.Close()) }()
	api.Queue = q
	if api.Tokens, err = tokens.Open(filepath.Join(s.StateDir, "tokens.json")); err != nil {
		return err
	} else if err := s.pinOwnCertificate(api); err != nil {
		return err
	}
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
	defer socket.Close()
	listeners := []net.Listener{socket}
	s.Log.Info("listening", "socket", s.socket)
	if s.listen != "" {
		tcp, err := s.listenOnTCP(api)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer tcp.Close()
		listeners = append(listeners, tcp)
	}
	stopWeb, err := s.serveWeb(ctx, api) // last, so that its default takes no port that a flag names
	if err != nil {
		return fmt.Errorf("--web: %w", err)
	}
	defer stopWeb()
	if err := ready(api); err != nil {
		return err
	}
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
