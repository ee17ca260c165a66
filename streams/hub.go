package streams

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/streamproto"
)

const (
	// A handshake is dropped when so many later ones have begun, so a stranger's idle ones keep no executor out.
	maxHandshakes    = 1024
	handshakeTimeout = 10 * time.Second
)

// HubOptions are all optional. A name stands for one executor or for several, such as
// all those on an agent.
type HubOptions struct {
	// Files is called for a task whose spec has [api.Streams.Files]. It should check that the
	// task belongs to that name, and then call [Put]. An error fails the task, with its text.
	Files func(name, task string, stream io.ReadWriteCloser) error
	// Invite is called about once a second while Open waits for that name. It should send
	// [api.MessageConnect], and must not block.
	Invite func(name string)
}

// Hub takes the connections of executors. It is safe for concurrent use.
//
// Its key and its secrets last as long as it does. After a restart, give the executors
// the new hub's endpoint.
type Hub struct {
	opts   HubOptions
	key    ssh.Signer
	secret []byte

	mu sync.Mutex
	// conns has the newest first.
	conns map[string][]ssh.Conn
	// joined is closed and replaced when an executor connects.
	joined chan struct{}
}

// NewHub returns a hub that has yet to be served.
func NewHub(opts HubOptions) *Hub {
	_, private, _ := ed25519.GenerateKey(nil) // the system's randomness does not fail
	key, _ := ssh.NewSignerFromKey(private)   // SSH has that type of key
	return &Hub{opts: opts, key: key, secret: []byte(rand.Text()), conns: map[string][]ssh.Conn{}, joined: make(chan struct{})}
}

// Endpoint lets an executor connect under that name. address is the listener's, as the
// executor reaches it.
func (h *Hub) Endpoint(address, name string) api.Endpoint {
	return api.Endpoint{Address: address, Key: ssh.FingerprintSHA256(h.key.PublicKey()), Secret: h.secretFor(name)}
}

func (h *Hub) secretFor(name string) string {
	mac := hmac.New(sha256.New, h.secret)
	mac.Write([]byte(name))
	return fmt.Sprintf("%x:%s", mac.Sum(nil), name)
}

func (h *Hub) authenticate(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
	_, name, _ := strings.Cut(string(password), ":")
	if !hmac.Equal(password, []byte(h.secretFor(name))) {
		return nil, errors.New("wrong secret")
	}
	return &ssh.Permissions{Extensions: map[string]string{"name": name}}, nil
}

// Serve takes connections until ctx ends, and then closes them and the listener. A hub
// may be served on several listeners.
func (h *Hub) Serve(ctx context.Context, listener net.Listener) error {
	var serving sync.WaitGroup
	defer serving.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var timeouts [maxHandshakes]*time.Timer
	for next := 0; ; next = (next + 1) % maxHandshakes {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed) && ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		case err != nil:
			time.Sleep(100 * time.Millisecond) // as when the descriptors have run out
			continue
		}
		if oldest := timeouts[next]; oldest != nil && oldest.Stop() {
			oldest.Reset(0)
		}
		timeout := time.AfterFunc(handshakeTimeout, func() { _ = conn.Close() })
		timeouts[next] = timeout
		serving.Go(func() { h.serveConn(ctx, conn, timeout) })
	}
}

func (h *Hub) serveConn(ctx context.Context, tcp net.Conn, timeout *time.Timer) {
	var sending sync.WaitGroup
	defer sending.Wait()
	defer tcp.Close()
	defer context.AfterFunc(ctx, func() { _ = tcp.Close() })()
	config := &ssh.ServerConfig{PasswordCallback: h.authenticate, MaxAuthTries: 1}
	config.AddHostKey(h.key)
	conn, channels, requests, err := ssh.NewServerConn(tcp, config)
	timeout.Stop()
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	name := conn.Permissions.Extensions["name"]
	defer h.join(name, conn)()
	for request := range channels {
		sending.Go(func() { h.sendFiles(name, request) })
	}
}

func (h *Hub) join(name string, conn ssh.Conn) (leave func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.conns[name] = append([]ssh.Conn{conn}, h.conns[name]...)
	close(h.joined)
	h.joined = make(chan struct{})
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.conns[name] = slices.DeleteFunc(h.conns[name], func(c ssh.Conn) bool { return c == conn })
		if len(h.conns[name]) == 0 {
			delete(h.conns, name)
		}
	}
}

// connsOf returns those of a name, and a channel that is closed when there may be more.
func (h *Hub) connsOf(name string) ([]ssh.Conn, <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.conns[name]), h.joined
}

func (h *Hub) sendFiles(name string, request ssh.NewChannel) {
	if request.ChannelType() != streamproto.FilesChannel || h.opts.Files == nil {
		_ = request.Reject(streamproto.Refused, "the framework serves no files") // the executor may be gone
		return
	}
	channel, requests, err := request.Accept()
	if err != nil {
		return
	}
	stream := streamproto.NewChannel(channel, requests)
	defer stream.Close()
	if err := h.opts.Files(name, string(request.ExtraData()), stream); err != nil {
		_ = streamproto.SendEnd(stream, err) // if Put was called, the executor knows already
	}
}
