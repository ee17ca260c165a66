package servicecmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"

	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/scheduler/filestore"
	"github.com/hotbay/hotbay/internal/scheduler/gateway"
	"github.com/hotbay/hotbay/internal/scheduler/server"
)

const streamsOff = "off"

func (s service) checkStreams() error {
	if s.streams.Advertise == "" {
		return nil
	} else if s.streams.Listen == "" || s.streams.Listen == streamsOff {
		return errors.New("--streams-advertise needs --streams with an address")
	} else if host, port, err := net.SplitHostPort(s.streams.Advertise); err != nil || host == "" || port == "" {
		return fmt.Errorf("--streams-advertise: %.80q is not HOST:PORT", s.streams.Advertise)
	}
	return nil
}

// serveStreams gives the server its file store and, unless streams are off, its gateway.
func (s service) serveStreams(ctx context.Context, api *server.Server) (stop func(), err error) {
	api.Files, err = filestore.Open(filestore.Options{
		Dir: filepath.Join(s.StateDir, "files"), Quota: func() int64 { return s.Policy().MaxStored }, InUse: api.Queue.FilesInUse, Log: s.Log,
	})
	if err != nil {
		return nil, nameFlag(err, "--state-dir")
	}
	stopSweeping := runner.Background(ctx, api.Files.Sweep)
	if s.streams.Listen == streamsOff {
		return stopSweeping, nil
	}
	s.streams.Log = s.Log
	if api.Gateway, err = gateway.Open(s.streams, api.Queue, api.Files); err != nil {
		stopSweeping()
		return nil, fmt.Errorf("--streams: %w", err)
	}
	return func() {
		api.Gateway.Close()
		stopSweeping()
	}, nil
}
