// Package server is the scheduler's HTTP API. It finds out who calls (auth.go), and passes
// the request to one of the groups of routes that handler.go lists. Each group is a type in a
// file of its own, with only the parts that it needs. Package jobs has the documents.
package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/scheduler/admission"
	"github.com/hotbay/hotbay/internal/scheduler/filestore"
	"github.com/hotbay/hotbay/internal/scheduler/gateway"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
	"github.com/hotbay/hotbay/internal/scheduler/nodes"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
	"github.com/hotbay/hotbay/internal/scheduler/tokens"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// Server serves one queue. All fields are required but Gateway, Logins, URL and AllowRoot.
type Server struct {
	Queue *queue.Queue
	// Mesos reads the output of jobs from their agents.
	Mesos *scheduler.Client
	// Gateway is nil if streams are off.
	Gateway *gateway.Gateway
	Files   *filestore.Store
	Tokens  *tokens.Store
	Nodes   *nodes.Nodes
	// Logins is nil if there is no web page.
	Logins *logins.Store
	// URL is that of its TCP listener, or "".
	URL       string
	Policy    func() config.Policy
	AllowRoot bool
	Log       *slog.Logger

	users   userCache
	streams streamCount
	gate    admission.Gate
}

// Serve runs the queue with the API on the listeners, and closes them.
func (s *Server) Serve(ctx context.Context, listeners ...net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server := &http.Server{
		Handler: s.handler(), BaseContext: func(net.Listener) context.Context { return ctx }, ConnContext: notePeer,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn), MaxHeaderBytes: 16 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * longestWait, WriteTimeout: 2 * longestWait,
	}
	s.guard(server)
	failures := make([]error, len(listeners))
	var serving sync.WaitGroup
	for i, listener := range listeners {
		serving.Go(func() {
			if err := server.Serve(listener); ctx.Err() == nil {
				failures[i] = err
				stop()
			}
		})
	}
	err := s.Queue.Run(ctx)
	stop()
	_ = server.Close() // whatever was accepted is on disk
	serving.Wait()
	return errors.Join(err, errors.Join(failures...))
}

// ListenOnSocket makes a socket with that mode. It replaces one that
// a killed scheduler has left, and nothing else.
func ListenOnSocket(path string, mode fs.FileMode) (net.Listener, error) {
	if longest := len(syscall.RawSockaddrUnix{}.Path) - 1; len(path) > longest {
		return nil, fmt.Errorf("the socket's path %s is longer than the %d bytes that Linux allows", path, longest)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, fmt.Errorf("make the socket's folder: %w", err)
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() != fs.ModeSocket {
		return nil, fmt.Errorf("%s exists, and is not a socket", path)
	} else if conn, err := net.Dial("unix", path); err == nil {
		return nil, errors.Join(conn.Close(), fmt.Errorf("another scheduler listens on %s: give each its own --socket", path))
	} else if errors.Is(err, syscall.ECONNREFUSED) {
		_ = os.Remove(path) // else Listen says so
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, mode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}
