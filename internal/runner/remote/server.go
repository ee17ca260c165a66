// Package remote is the executor's end of streams. It dials the framework (connection.go),
// and serves what that asks for: a task's output, its input, its files, or SSH;
// or something of the host's (host.go).
//
// Only output and input are served in this process. Whatever takes a path or runs a
// command is done by a helper inside the task, as the task's user (package helper).
// So no name or link that a task has made is ever followed as root.
package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"path/filepath"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/runner/sandbox"
	"github.com/hotbay/hotbay/internal/streamproto"
)

// Options are all required but Administer.
type Options struct {
	Sandbox *sandbox.Sandbox
	// Directory is that sandbox as the agent sees it.
	Directory string
	// Machine runs the helpers for tasks that have ended.
	Machine runner.Machine
	// Memory returns the executor's own, in bytes, from which those helpers take theirs. 0 is no limit.
	Memory func() int64
	// Power switches a device of the host.
	Power func(context.Context, api.PowerRequest) error
	// Figures returns those of the host's devices.
	Figures func() map[string]api.Figures
	// Administer serves an [api.StreamAdmin].
	Administer func(context.Context, io.ReadWriter)
	Log        *slog.Logger
}

// Server serves the streams of one executor's tasks. It costs nothing until it has an endpoint.
type Server struct {
	opts       Options
	connection *connection
	// streams counts all, and helpers those that have a process.
	streams, helpers, retrievals, hostRequests *limit

	mu    sync.Mutex
	tasks map[string]*task
}

// NewServer returns a server that has yet to be run.
func NewServer(opts Options) *Server {
	return &Server{
		opts: opts, connection: newConnection(), tasks: map[string]*task{},
		streams:      newLimit("streams", 512, 256),
		helpers:      newLimit("sessions and transfers", 64, 32),
		retrievals:   newLimit("transfers from jobs that have ended", maxRetrievals, 2),
		hostRequests: newLimit("requests to the host", 16, 16),
	}
}

// Connect has the server dial that endpoint, in place of any other. It does not wait.
func (s *Server) Connect(endpoint api.Endpoint) { s.connection.invite(endpoint) }

// Run returns when ctx has ended, and all streams with it.
func (s *Server) Run(ctx context.Context) {
	var serving sync.WaitGroup
	defer serving.Wait()
	hasTasks := func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.tasks) > 0
	}
	s.connection.run(ctx, s.opts.Log, hasTasks, func(request ssh.NewChannel) {
		serving.Go(func() { s.accept(ctx, request) })
	})
}

// rejection is why a stream is not opened.
type rejection struct {
	reason  ssh.RejectionReason
	message string
}

func (r *rejection) Error() string { return r.message }

var errUnknownKind = errors.New("the executor does not know that kind of stream")

var errUnknownTask = &rejection{streamproto.UnknownTask, "this executor does not run the task"}

// service is what a request is given.
type service struct {
	serve func(*streamproto.Channel)
	// cleanUps are called in order, whether or not serve has been.
	cleanUps []func()
}

func (s service) closing(cleanUps ...func()) service {
	s.cleanUps = append(s.cleanUps, cleanUps...)
	return s
}

func (s service) close() {
	for _, cleanUp := range s.cleanUps {
		cleanUp()
	}
}

func (s *Server) accept(ctx context.Context, incoming ssh.NewChannel) {
	service, err := s.open(ctx, incoming)
	if err != nil {
		reason := streamproto.Refused
		if r, ok := errors.AsType[*rejection](err); ok {
			reason = r.reason
		}
		_ = incoming.Reject(reason, fmt.Sprintf("%.2000s", err)) // the connection may be lost
		return
	}
	defer service.close()
	if channel, requests, err := incoming.Accept(); err == nil {
		stream := streamproto.NewChannel(channel, requests)
		defer stream.Close()
		service.serve(stream)
	}
}

// open finds the task, and counts the stream against its user.
func (s *Server) open(ctx context.Context, incoming ssh.NewChannel) (service, error) {
	var request api.StreamRequest
	readable := incoming.ChannelType() == streamproto.StreamChannel && json.Unmarshal(incoming.ExtraData(), &request) == nil
	if !readable {
		return service{}, errUnknownKind
	} else if chosen, isHost, err := s.openHost(ctx, request); isHost {
		return chosen, err
	} else if !request.Kind.IsKnown() {
		return service{}, errUnknownKind
	}
	folder, err := s.find(request)
	if err != nil {
		return service{}, err
	}
	release, err := s.streams.take(folder.User.UID)
	if err != nil {
		return service{}, err
	}
	chosen, err := s.choose(ctx, request, folder)
	if err != nil {
		release()
		return service{}, err
	}
	return chosen.closing(release), nil
}

// find looks in another executor's sandbox only for a task that has ended there.
func (s *Server) find(request api.StreamRequest) (found *sandbox.Found, err error) {
	if dir := filepath.Dir(filepath.Dir(request.Output)); request.Output == "" || dir == filepath.Clean(s.opts.Directory) {
		found, err = s.opts.Sandbox.Find(request.Task)
	} else {
		found, err = sandbox.FindIn(dir, request.Task)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) && request.Output == "":
		return nil, errUnknownTask
	case errors.Is(err, fs.ErrNotExist):
		return nil, errors.New("the agent no longer keeps the job's folder")
	default:
		return found, err
	}
}

func (s *Server) choose(ctx context.Context, request api.StreamRequest, folder *sandbox.Found) (service, error) {
	s.mu.Lock()
	t := s.tasks[request.Task]
	s.mu.Unlock()
	switch {
	case request.Kind == api.StreamOutput:
		return service{serve: func(stream *streamproto.Channel) { sendOutput(stream, folder.Printed) }}, nil
	case request.Kind == api.StreamGet && !folder.InUse:
		return s.retrieve(ctx, folder)
	case !folder.InUse:
		return service{}, errors.New("the job has ended")
	case t == nil: // it is being started or destroyed
		return service{}, errUnknownTask
	case request.Kind != api.StreamInput:
		return s.enter(t, request.Kind)
	case t.input == nil:
		return service{}, errors.New("the job has neither an input nor a terminal")
	default:
		return service{serve: t.input.serve}, nil
	}
}
