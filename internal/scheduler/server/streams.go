package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/gateway"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
	"github.com/hotbay/hotbay/internal/streamproto"
	"github.com/hotbay/hotbay/streams"
)

const (
	// maxStreams is for each user, and counts uploads too.
	maxStreams = 1024
	// startTimeout is how long a request for a stream waits for its job to start.
	startTimeout = 10 * time.Second
)

var errStreamsOff = refuse(http.StatusNotImplemented, "the scheduler runs with --streams=off, so its jobs have no input, files or sessions")

// streamRoutes connect users to their jobs.
type streamRoutes struct {
	queue   *queue.Queue
	gateway *gateway.Gateway
	streams *streamCount
}

func (r streamRoutes) routes() routes {
	return routes{
		"POST /v1/jobs/{id}/streams/{kind}": r.postStream,
	}
}

// postStream turns the connection into a stream to one of the caller's jobs.
func (r streamRoutes) postStream(c call) error {
	id, badID := c.id()
	attempt, badAttempt := c.number("attempt", 0)
	kind := api.StreamKind(c.PathValue("kind"))
	switch err := cmp.Or(badID, badAttempt); {
	case err != nil:
		return err
	case !kind.IsKnown():
		return refuse(http.StatusNotFound, "there is no stream of the kind %.40q", kind)
	case !strings.EqualFold(c.Header.Get("Upgrade"), jobs.StreamProtocol):
		return refuse(http.StatusUpgradeRequired, "a stream needs the header Upgrade: %s, which a proxy must pass on", jobs.StreamProtocol)
	case r.gateway == nil:
		return errStreamsOff
	}
	release, err := r.streams.take(c.caller.Name)
	if err != nil {
		return err
	}
	defer release()
	at, err := r.awaitStart(c, id, attempt, kind)
	if err != nil {
		return err
	}
	stream, err := r.gateway.Open(c.Context(), at, kind)
	if err != nil {
		return refusalOf(id, err)
	}
	defer stream.Close()
	if kind == api.StreamInput {
		if err := r.queue.Feed(at.Task); err != nil {
			return err
		}
	}
	return upgrade(c, stream)
}

// awaitStart returns the attempt if it can have that kind of stream. Only a job's own
// user gets that far: an admin may kill a job, and not enter it.
func (r streamRoutes) awaitStart(c call, id jobs.ID, attempt int64, kind api.StreamKind) (at queue.Placement, _ error) {
	if _, err := r.queue.Placement(id, 0, c.caller.Name); err != nil {
		return at, err
	}
	onHost := func(j jobs.Job) bool { return j.Slurm == nil || kind == api.StreamOutput }
	settled := func(j jobs.Job) bool {
		wanted, listed := j.Attempt(int(attempt))
		earlier := attempt > 0 && (attempt <= int64(j.EarlierAttempts) || listed && !wanted.Ended.IsZero())
		return !onHost(j) || earlier || j.State.Ended() || j.State == jobs.Running && attempt <= int64(j.LastNumber())
	}
	ctx, cancel := context.WithTimeout(c.Context(), startTimeout)
	defer cancel()
	job, err := r.queue.Await(ctx, id, c.caller.Name, settled)
	switch {
	case err != nil:
		return at, err
	case !onHost(job):
		return at, refuse(http.StatusNotImplemented, "job %d is in Slurm's queue, and runs on a node that has no executor: use srun --overlap, or a shared disk", id)
	case !settled(job):
		return at, refuse(http.StatusConflict, "job %d has not started: %s", id, cmp.Or(job.Reason, "it is "+string(job.State)))
	}
	switch at, err = r.queue.Placement(id, attempt, c.caller.Name); {
	case err != nil:
		return at, err
	case at.Started.IsZero():
		return at, refuse(http.StatusGone, "job %d has not run: %s", id, cmp.Or(at.Message, job.Reason))
	case !at.Ended.IsZero() && (!kind.OutlivesTask() || at.Folder == ""):
		return at, refuse(http.StatusGone, "job %d has ended", id)
	case !at.Streams:
		return at, refuse(http.StatusNotImplemented, "the executor on %s is too old for streams", at.Hostname)
	default:
		return at, nil
	}
}

func refusalOf(id jobs.ID, err error) error {
	status := http.StatusServiceUnavailable
	if refusal, refused := errors.AsType[*streams.Refusal](err); refused && refusal.Busy {
		status = http.StatusTooManyRequests
	} else if refused {
		status = http.StatusGone
	}
	return refuse(status, "job %d: %v", id, err)
}

// upgrade returns when the stream is over.
func upgrade(c call, stream io.ReadWriteCloser) error {
	conn, buffered, err := http.NewResponseController(c.w).Hijack()
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(c.Context(), func() { _ = conn.Close() })()
	early := io.LimitReader(buffered, int64(buffered.Reader.Buffered()))
	if _, err := fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n", jobs.StreamProtocol); err == nil {
		streamproto.Splice(upgraded{conn, io.MultiReader(early, conn)}, stream)
	}
	return nil
}

// upgraded is a connection, with what the server had read of it already.
type upgraded struct {
	net.Conn
	from io.Reader
}

func (u upgraded) Read(p []byte) (int, error) { return u.from.Read(p) }

// streamCount counts each user's streams.
type streamCount struct {
	mu     sync.Mutex
	byUser map[string]int
}

func (s *streamCount) take(user string) (release func(), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byUser[user] == maxStreams {
		return nil, refuse(http.StatusTooManyRequests, "%s has too many streams open: the limit is %d", user, maxStreams)
	} else if s.byUser == nil {
		s.byUser = map[string]int{}
	}
	s.byUser[user]++
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.byUser[user]--
	}, nil
}
