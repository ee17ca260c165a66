package streams

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/streamproto"
)

const (
	inviteInterval = time.Second
	// An executor that is slow to answer a request is pinged, and one that is slow to
	// answer that is taken to be gone.
	pingAfter, pingTimeout = 5 * time.Second, 25 * time.Second
)

// ErrNotConnected means that the task's executor has not connected in time.
var ErrNotConnected = errors.New("the task's executor has not connected")

// ErrBroken means that a stream was lost before its end. Another may succeed.
var ErrBroken = streamproto.ErrBroken

// Refusal is an executor's answer to a request that it does not serve.
type Refusal struct {
	Message string
	// Busy is true if a limit has been reached, so that a later try may succeed.
	Busy bool
}

func (r *Refusal) Error() string { return r.Message }

// Open returns a stream to a task, which the caller must close. It waits until an executor
// of that name has the task, or ctx ends. The error is [ErrNotConnected] or a [*Refusal].
func (h *Hub) Open(ctx context.Context, name string, request api.StreamRequest) (stream io.ReadWriteCloser, _ error) {
	err := h.untilConnected(ctx, name, func(conns []ssh.Conn) (err error) {
		for _, conn := range conns {
			if stream, err = openOn(ctx, conn, request); !errors.Is(err, ErrNotConnected) {
				return err
			}
		}
		return ErrNotConnected
	})
	return stream, err
}

// untilConnected invites the executors of a name for as long as try returns [ErrNotConnected].
func (h *Hub) untilConnected(ctx context.Context, name string, try func([]ssh.Conn) error) error {
	for ctx.Err() == nil {
		conns, joined := h.connsOf(name)
		if err := try(conns); !errors.Is(err, ErrNotConnected) {
			return err
		}
		if h.opts.Invite != nil {
			h.opts.Invite(name)
		}
		select {
		case <-joined:
		case <-time.After(inviteInterval):
		case <-ctx.Done():
		}
	}
	return ErrNotConnected
}

// openOn returns [ErrNotConnected] if another connection might do.
func openOn(ctx context.Context, conn ssh.Conn, request api.StreamRequest) (io.ReadWriteCloser, error) {
	type answer struct {
		stream io.ReadWriteCloser
		err    error
	}
	answered := make(chan answer)
	go func() {
		data, _ := json.Marshal(request) // plain data always encodes
		slow := time.AfterFunc(pingAfter, func() { ping(conn) })
		channel, requests, err := conn.OpenChannel(streamproto.StreamChannel, data)
		slow.Stop()
		a := answer{err: explain(request.Kind, err)}
		if err == nil {
			a.stream = streamproto.NewStream(request.Kind, channel, requests)
		}
		select {
		case answered <- a:
		case <-ctx.Done():
			if a.stream != nil {
				_ = a.stream.Close()
			}
		}
	}()
	select {
	case a := <-answered:
		return a.stream, a.err
	case <-ctx.Done():
		return nil, ErrNotConnected
	}
}

// ping closes a connection whose executor does not answer at all.
func ping(conn ssh.Conn) {
	defer time.AfterFunc(pingTimeout, func() { _ = conn.Close() }).Stop()
	_, _, _ = conn.SendRequest("ping@hotbay", true, nil) // a refusal is an answer too
}

func explain(kind api.StreamKind, err error) error {
	switch rejection, rejected := errors.AsType[*ssh.OpenChannelError](err); {
	case err == nil:
		return nil
	case !rejected || rejection.Reason == streamproto.UnknownTask:
		return ErrNotConnected
	case rejection.Reason == streamproto.Refused && (kind == api.StreamAdmin || kind == api.StreamUsage):
		return ErrNotConnected // an older executor is finishing its tasks beside the new one
	default:
		return &Refusal{Message: rejection.Message, Busy: rejection.Reason == streamproto.TooMany}
	}
}
