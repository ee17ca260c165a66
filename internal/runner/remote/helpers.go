package remote

import (
	"context"
	"io"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/leaf/size"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/runner/remote/helper"
	"github.com/hotbay/hotbay/internal/runner/sandbox"
	"github.com/hotbay/hotbay/internal/streamproto"
)

const (
	// startTimeout is for a folder that hangs, as on NFS. A start holds up the task's health checks.
	startTimeout = 8 * time.Second
	// exitTimeout is how long a helper may outlast its stream.
	exitTimeout = 2 * time.Second

	// A retrieval is a get from a task that has ended. It takes up to 8 MiB of the
	// executor's own memory, and is limited to a quarter of that memory.
	maxRetrievals   = 5
	leastMemory     = 16 * size.MiB
	retrievalPids   = 64
	retrievalStalls = time.Minute
)

// helperProcess is a helper, and the socket that is its stdin and stdout.
type helperProcess struct {
	net.Conn
	process runner.Process
}

type starter func(context.Context, cgroup.Command) (runner.Process, error)

// startHelper keeps the command's folder and variables.
func startHelper(ctx context.Context, start starter, command cgroup.Command, verb helper.Verb, args ...string) (*helperProcess, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "helper"), os.NewFile(uintptr(pair[1]), "executor")
	defer ours.Close()
	defer theirs.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		return nil, err
	}
	command.Path, command.Args = cgroup.Self, append([]string{helper.Name, string(verb)}, args...)
	command.Stdin, command.Stdout = theirs, theirs
	process, err := start(ctx, command)
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &helperProcess{conn, process}, nil
}

// startHelper starts the SSH server where the task's command is, and any other in the task's folder.
func (t *task) startHelper(ctx context.Context, verb helper.Verb, args ...string) (*helperProcess, error) {
	e := t.execution
	command := e.CommandFor(runner.Program{})
	if verb != helper.SSH {
		command.Dir, command.Chdir = e.Folder, ""
	}
	return startHelper(ctx, e.Enter, command, verb, args...)
}

// stop gives the helper a moment to hang up on its sessions, and to remove its drafts.
func (h *helperProcess) stop() {
	_ = h.Close() // it may be closed already
	select {
	case <-h.process.Done():
	case <-time.After(exitTimeout):
		h.process.Kill()
	}
}

// relay returns when the stream is over, even if the helper no longer reads it.
func (h *helperProcess) relay(stream io.ReadWriteCloser, closed <-chan struct{}) {
	go func() {
		<-closed
		_ = h.SetDeadline(time.Now().Add(exitTimeout)) // it may be closed already
	}()
	streamproto.Splice(stream, h)
}

// enter starts the helper for a stream into a running task.
func (s *Server) enter(t *task, kind api.StreamKind) (service, error) {
	release, err := s.helpers.take(t.execution.Account.UID)
	if err != nil {
		return service{}, err
	}
	ctx, cancel := context.WithTimeout(t.execution.Stopping, startTimeout)
	defer cancel()
	process, err := t.startHelper(ctx, helper.Verb(kind))
	if err != nil {
		release()
		if t.execution.Stopping.Err() != nil {
			return service{}, errUnknownTask // until it has ended
		}
		return service{}, err
	}
	serve := func(stream *streamproto.Channel) {
		if kind != api.StreamPut || s.passPutHeader(stream, process) == nil {
			process.relay(stream, stream.Closed())
		}
	}
	return service{serve: serve}.closing(process.stop, release), nil
}

// passPutHeader refuses files for which the disk has no room, before they are sent.
func (s *Server) passPutHeader(stream *streamproto.Channel, process io.Writer) error {
	header, err := streamproto.Receive[streamproto.PutHeader](stream)
	if err != nil {
		return err
	}
	if err := s.opts.Sandbox.CheckRoom(header.Total.Entries, header.Total.Bytes); err != nil {
		_ = streamproto.SendEnd(stream, err) // the sender may be gone
		_, _ = io.Copy(io.Discard, stream)   // until it has read that
		return err
	}
	return streamproto.Send(process, header)
}

// retrieve starts a helper in the folder of a task that has ended, in a group of its own.
func (s *Server) retrieve(ctx context.Context, folder *sandbox.Found) (service, error) {
	release, err := s.retrievals.take(folder.User.UID)
	if err != nil {
		return service{}, err
	}
	limits := cgroup.Limits{Pids: retrievalPids}
	if own := s.opts.Memory(); own > 0 {
		limits.Memory = max(own/4, leastMemory)
	}
	group, err := s.opts.Machine.NewGroup(folder.User, limits)
	if err != nil {
		release()
		return service{}, err
	}
	destroy := func() {
		defer release()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), runner.KillTimeout)
		defer cancel()
		if err := group.Destroy(ctx); err != nil {
			s.opts.Log.Warn("could not kill a helper", "folder", folder.Path, "error", err)
		}
		select {
		case <-group.OutOfMemory():
			s.opts.Log.Warn("a transfer has run out of memory: give the executor more", "folder", folder.Path)
		default:
		}
	}
	process, err := startHelper(ctx, group.Start, cgroup.Command{Dir: folder.Path}, helper.GetWithin)
	if err != nil {
		destroy()
		return service{}, err
	}
	serve := func(stream *streamproto.Channel) {
		stalled := time.AfterFunc(retrievalStalls, func() { _ = stream.Close() })
		defer stalled.Stop()
		process.relay(watchedStream{stream, stalled}, stream.Closed())
	}
	return service{serve: serve}.closing(process.stop, destroy), nil
}

// watchedStream puts a timer off with each write, so that a client which has stopped
// reading does not keep one of the few retrievals.
type watchedStream struct {
	io.ReadWriteCloser
	stalled *time.Timer
}

func (w watchedStream) Write(p []byte) (int, error) {
	w.stalled.Reset(retrievalStalls)
	return w.ReadWriteCloser.Write(p)
}
