package servicecmd

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/metrics"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
	"github.com/hotbay/hotbay/internal/scheduler/server"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/internal/tlsfiles"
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
	q, err := queue.Open(s.Options)
	if err != nil {
		return nameFlag(err, "--state-dir")
	}
	defer func() { err = errors.Join(err, q.Close()) }()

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
	api := server.Server{Queue: q, Mesos: s.Mesos, Policy: s.Policy, AllowRoot: s.allowRoot, Log: s.Log}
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
