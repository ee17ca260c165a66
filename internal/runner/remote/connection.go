package remote

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

const (
	dialTimeout = 10 * time.Second
	// The pause before the next dial doubles with each failure.
	shortestPause, longestPause = 250 * time.Millisecond, 30 * time.Second
)

// connection is the executor's one connection to its framework.
type connection struct {
	// invited wakes run.
	invited chan struct{}

	mu       sync.Mutex
	endpoint api.Endpoint
	// hangUp ends the dial or the connection to that endpoint.
	hangUp context.CancelFunc
	// conn is nil while there is none, and failure then says why.
	conn    ssh.Conn
	failure error
	// changed is closed and replaced when those two change.
	changed chan struct{}
}

func newConnection() *connection {
	return &connection{
		invited: make(chan struct{}, 1), hangUp: func() {}, changed: make(chan struct{}),
		failure: errors.New("the framework has named no endpoint"),
	}
}

func (c *connection) invite(endpoint api.Endpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Secrets differ by name, and any that the hub has given is good.
	if endpoint.Address != c.endpoint.Address || endpoint.Key != c.endpoint.Key {
		c.hangUp()
	}
	c.endpoint = endpoint
	wake.Signal(c.invited)
}

// run dials at each invitation. After a loss it dials by itself, for as long as wanted is true.
func (c *connection) run(ctx context.Context, log *slog.Logger, wanted func() bool, accept func(ssh.NewChannel)) {
	var retry <-chan time.Time
	pause := shortestPause
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.invited:
		case <-retry:
		}
		if err := c.serve(ctx, accept); err == nil {
			pause = shortestPause
		} else if pause == shortestPause && ctx.Err() == nil {
			log.Warn("cannot connect to the framework for streams", "error", err)
		}
		retry = nil
		if wanted() {
			retry = time.After(pause)
		}
		pause = min(2*pause, longestPause)
	}
}

// serve returns when the connection has ended. It is an error if there was none.
func (c *connection) serve(ctx context.Context, accept func(ssh.NewChannel)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c.mu.Lock()
	endpoint := c.endpoint
	c.hangUp = cancel
	c.mu.Unlock()

	conn, channels, err := dial(ctx, endpoint)
	c.set(conn, err)
	if err != nil {
		return err
	}
	for channel := range channels {
		accept(channel)
	}
	c.set(nil, fmt.Errorf("the connection to %s was lost", endpoint.Address))
	return nil
}

func (c *connection) set(conn ssh.Conn, failure error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.conn, c.failure = conn, failure
	close(c.changed)
	c.changed = make(chan struct{})
}

// await returns the connection as soon as there is one. When ctx ends, it says why there is none.
func (c *connection) await(ctx context.Context) (ssh.Conn, error) {
	for {
		c.mu.Lock()
		conn, failure, changed := c.conn, c.failure, c.changed
		c.mu.Unlock()
		if conn != nil {
			return conn, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, failure
		}
	}
}

// dial returns a connection that lasts until ctx ends. TCP's keepalives find a dead one.
func dial(ctx context.Context, endpoint api.Endpoint) (ssh.Conn, <-chan ssh.NewChannel, error) {
	dialer := net.Dialer{Timeout: dialTimeout}
	tcp, err := dialer.DialContext(ctx, "tcp", endpoint.Address)
	if err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { _ = tcp.Close() })
	defer time.AfterFunc(dialTimeout, func() { _ = tcp.Close() }).Stop()
	conn, channels, requests, err := ssh.NewClientConn(tcp, endpoint.Address, &ssh.ClientConfig{
		User: "executor", Auth: []ssh.AuthMethod{ssh.Password(endpoint.Secret)},
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			if ssh.FingerprintSHA256(key) != endpoint.Key {
				return errors.New("it has another key than the framework's")
			}
			return nil
		},
	})
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", endpoint.Address, err)
	}
	go ssh.DiscardRequests(requests)
	return conn, channels, nil
}
