// Package gateway is the scheduler's end of streams. It listens for executors, asks them
// to connect when one is needed, and sends them their jobs' files.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/scheduler/filestore"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
	"github.com/hotbay/hotbay/internal/streamproto"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/streams"
)

const (
	// inviteInterval is the least pause between two invitations to one agent.
	inviteInterval = 900 * time.Millisecond
	connectTimeout = 10 * time.Second
)

// Options say where executors connect to. Only Log is required.
type Options struct {
	// Listen is a TCP address. Without it the gateway takes any free port when one is first
	// needed, on the address from which this host reaches the agent.
	Listen string
	// Advertise is the address that executors are given, if that is not the one it listens on.
	Advertise string
	Log       *slog.Logger
}

// Gateway is safe for concurrent use.
type Gateway struct {
	queue   *queue.Queue
	files   *filestore.Store
	opts    Options
	hub     *streams.Hub
	ctx     context.Context
	cancel  context.CancelFunc
	serving sync.WaitGroup
	turns   turns

	mu sync.Mutex
	// listeners are by local IP. That of Options.Listen is under "".
	listeners map[string]*net.TCPAddr
	agents    map[string]*agent
	// measurements are by agent.
	measurements map[string]*measurement
}

type agent struct {
	url mesos.URL
	// invited is when it was last given an address, or failure says why there was none.
	invited time.Time
	address string
	failure error
}

// Open returns a gateway, which the caller must close.
func Open(opts Options, q *queue.Queue, files *filestore.Store) (*Gateway, error) {
	g := &Gateway{queue: q, files: files, opts: opts, listeners: map[string]*net.TCPAddr{}, agents: map[string]*agent{}, measurements: map[string]*measurement{}}
	g.hub = streams.NewHub(streams.HubOptions{Files: g.sendFiles, Invite: g.invite})
	g.ctx, g.cancel = context.WithCancel(context.Background())
	if opts.Listen != "" {
		if err := g.listen("", opts.Listen); err != nil {
			g.cancel()
			return nil, err
		}
	}
	return g, nil
}

// Close ends every stream.
func (g *Gateway) Close() {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.serving.Wait()
}

func (g *Gateway) listen(key, address string) error {
	listener, err := new(net.ListenConfig).Listen(g.ctx, "tcp", address)
	if err != nil {
		return err
	}
	g.listeners[key] = listener.Addr().(*net.TCPAddr)
	g.opts.Log.Info("listening for executors", "address", listener.Addr())
	g.serving.Go(func() { _ = g.hub.Serve(g.ctx, listener) }) // nobody else closes the listener
	return nil
}

// addressFor needs the lock.
func (g *Gateway) addressFor(agent mesos.URL) (string, error) {
	fixed := g.listeners[""]
	if g.opts.Advertise != "" {
		return g.opts.Advertise, nil
	} else if fixed != nil && !fixed.IP.IsUnspecified() {
		return fixed.String(), nil
	}
	// This sends nothing. It only asks the kernel for a route.
	route, err := net.DialTimeout("udp", net.JoinHostPort(cmp.Or(agent.Address.IP, agent.Address.Hostname), strconv.Itoa(agent.Address.Port)), time.Second)
	if err != nil {
		return "", err
	}
	defer route.Close()
	local := route.LocalAddr().(*net.UDPAddr).IP.String()
	if fixed != nil {
		return net.JoinHostPort(local, strconv.Itoa(fixed.Port)), nil
	}
	if g.listeners[local] == nil {
		if err := g.listen(local, net.JoinHostPort(local, "0")); err != nil {
			return "", err
		}
	}
	return g.listeners[local].String(), nil
}

func (g *Gateway) remember(id string, url mesos.URL) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.agents[id] = cmp.Or(g.agents[id], new(agent))
	g.agents[id].url = url
}

// Invite asks an agent's executors to connect, unless it has just done so.
func (g *Gateway) Invite(id string, url mesos.URL) {
	g.remember(id, url)
	g.invite(id)
}

func (g *Gateway) invite(id string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	a := g.agents[id]
	if time.Since(a.invited) < inviteInterval || g.ctx.Err() != nil {
		return
	}
	a.invited = time.Now()
	if a.address, a.failure = g.addressFor(a.url); a.failure == nil {
		g.queue.Connect(id, g.hub.Endpoint(a.address, id))
	}
}

// Open returns a stream to an attempt that has started. Its errors are those of [streams.Hub.Open].
func (g *Gateway) Open(ctx context.Context, at queue.Placement, kind api.StreamKind) (io.ReadWriteCloser, error) {
	request := api.StreamRequest{Task: at.Task, Kind: kind}
	if !at.Ended.IsZero() {
		request.Output = at.Folder
	}
	return g.open(ctx, at.AgentID, at.Hostname, at.Agent, request)
}

// Power returns when an executor on the agent has switched a device.
func (g *Gateway) Power(ctx context.Context, agent framework.Agent, request api.PowerRequest) error {
	stream, err := g.open(ctx, agent.ID.Value, agent.Hostname, agent.URL, api.StreamRequest{Kind: api.StreamPower, Power: &request})
	if err != nil {
		return err
	}
	defer stream.Close()
	defer context.AfterFunc(ctx, func() { _ = stream.Close() })()
	return streams.Power(stream)
}

func (g *Gateway) open(ctx context.Context, id, hostname string, url mesos.URL, request api.StreamRequest) (io.ReadWriteCloser, error) {
	g.remember(id, url)
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	stream, err := g.hub.Open(ctx, id, request)
	return stream, g.explain(err, id, hostname)
}

// explain adds to [streams.ErrNotConnected] what may be in the executor's way.
func (g *Gateway) explain(err error, id, hostname string) error {
	if !errors.Is(err, streams.ErrNotConnected) {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if a := g.agents[id]; a.failure == nil {
		return fmt.Errorf("%w: %s may be down, or unable to reach the scheduler at %s (see its --streams)", err, hostname, a.address)
	}
	return fmt.Errorf("%w: the scheduler has no address for %s to reach: %w", err, hostname, g.agents[id].failure)
}

func (g *Gateway) sendFiles(agent, task string, stream io.ReadWriteCloser) error {
	user, id, err := g.queue.FilesOf(agent, task)
	if err != nil {
		return err
	}
	return streamproto.Put(stream, "", g.files.Source(user, id), nil)
}
