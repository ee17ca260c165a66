package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/runner/remote/helper"
	"github.com/hotbay/hotbay/internal/streamproto"
)

const (
	// stagingTimeout is how long a task waits for a connection over which to get its files.
	stagingTimeout = time.Minute
	stagingTries   = 10
)

var errHelperDied = errors.New("the process that writes them has died")

// stage puts the task's files into its folder. It starts afresh when the connection is
// lost, as it is when the framework restarts.
func (t *task) stage() (err error) {
	for range stagingTries {
		ctx, cancel := context.WithTimeout(t.execution.Stopping, stagingTimeout)
		conn, why := t.server.connection.await(ctx)
		cancel()
		if why != nil {
			return fmt.Errorf("the executor has no connection to the scheduler: %w", why)
		} else if err = t.stageOver(conn); !errors.Is(err, streamproto.ErrBroken) {
			break
		}
		time.Sleep(shortestPause) // for the loss to be noticed
	}
	return err
}

// stageOver does not let a framework that has frozen keep the task from ending.
func (t *task) stageOver(conn ssh.Conn) error {
	e := t.execution
	process, err := t.startHelper(e.Stopping, helper.Put)
	if err != nil {
		return err
	}
	defer process.stop()
	fetched := make(chan error, 1)
	go func() { fetched <- t.server.fetch(conn, e.ID, process) }()
	var unexplained <-chan time.Time
	for {
		select {
		case err := <-fetched:
			if !errors.Is(err, errHelperDied) {
				return err
			}
			unexplained = time.After(time.Second) // the kernel may yet say why
		case <-unexplained:
			return errHelperDied
		case <-e.Group.OutOfMemory():
			return runner.OutOfMemory(e.Limits.Memory)
		case <-e.Stopping.Done():
			return context.Cause(e.Stopping)
		}
	}
}

// fetch asks the framework for a task's files, and passes them to the helper.
func (s *Server) fetch(conn ssh.Conn, task string, process *helperProcess) error {
	channel, requests, err := conn.OpenChannel(streamproto.FilesChannel, []byte(task))
	if refusal, refused := errors.AsType[*ssh.OpenChannelError](err); refused {
		return errors.New(refusal.Message)
	} else if err != nil {
		return streamproto.ErrBroken
	}
	stream := streamproto.NewChannel(channel, requests)
	defer stream.Close()
	if err := s.passPutHeader(stream, process); err != nil {
		return err
	}
	lost := make(chan struct{})
	go func() {
		if _, err := io.Copy(process, stream); err == nil {
			close(lost)
			_ = process.Close() // it may be closed already
		}
	}()
	outcome := streamproto.ReceiveEnd(process)
	if errors.Is(outcome, streamproto.ErrBroken) {
		select {
		case <-lost:
			return outcome
		default:
			outcome = errHelperDied
		}
	}
	_ = streamproto.SendEnd(stream, outcome) // the task has its files in any case
	return outcome
}

// findSentCommand is for a task in an image, which starts in the image's folder and not in
// its own. A command such as ./run is the image's if that has one, and else the one that was sent.
func (t *task) findSentCommand() error {
	e := t.execution
	if e.Dir == e.Folder || e.Chdir != "" || !strings.HasPrefix(e.Command.Path, "./") {
		return nil
	}
	process, err := t.startHelper(e.Stopping, helper.Has, path.Join(e.Dir, e.Command.Path))
	if err != nil {
		return err
	}
	defer process.stop()
	select {
	case <-process.process.Done():
	case <-e.Stopping.Done():
		return context.Cause(e.Stopping)
	}
	if process.process.Status() != 0 {
		e.Command.Path = path.Join(e.Folder, e.Command.Path)
	}
	return nil
}
