package api

import (
	"errors"
	"fmt"
	"math"
	"net"
	"path"
)

// Streams says what a task gets over its executor's connection to the framework.
// Package streams has the framework's side. It needs [FeatureStreams].
//
// A task needs none of this to be followed, entered or asked for its files.
type Streams struct {
	// Endpoint may be left out if the executor gets it by [MessageConnect].
	Endpoint *Endpoint `json:"endpoint,omitzero"`
	// Stdin gives the task an input, which stays open until a client ends it.
	Stdin bool `json:"stdin,omitzero"`
	// Terminal, if set, gives the task one of that size. All its output is then in "stdout".
	Terminal *Window `json:"terminal,omitzero"`
	// Files has the executor ask the framework for the task's files, and put them
	// into the task's folder before the command starts.
	Files bool `json:"files,omitzero"`
}

// Window is the size of a terminal, in characters.
type Window struct {
	Rows int `json:"rows"`
	Cols int `json:"cols"`
}

// Check returns an error unless a terminal can have that size.
func (w Window) Check() error {
	if min(w.Rows, w.Cols) < 1 || max(w.Rows, w.Cols) > math.MaxUint16 {
		return fmt.Errorf("rows and cols must be from 1 to %d", math.MaxUint16)
	}
	return nil
}

// Endpoint is where an executor connects to for streams. It keeps one connection, to
// the latest endpoint that it was given.
type Endpoint struct {
	// Address is HOST:PORT.
	Address string `json:"address"`
	// Key is the SHA256 fingerprint of the framework's SSH host key.
	Key string `json:"key"`
	// Secret is the executor's password. Keep it from the tasks.
	Secret string `json:"secret"`
}

func (e Endpoint) check() error {
	const longest = 1024
	switch _, _, err := net.SplitHostPort(e.Address); {
	case len(e.Address)+len(e.Key)+len(e.Secret) > longest:
		return fmt.Errorf("it has more than %d bytes", longest)
	case err != nil:
		return err
	case e.Key == "" || e.Secret == "":
		return errors.New("it needs a key and a secret")
	default:
		return nil
	}
}

// StreamKind says what a stream carries.
type StreamKind string

// The kinds of stream.
const (
	// StreamOutput has what the task has printed, and then what it prints.
	StreamOutput StreamKind = "output"
	// StreamInput carries the task's input, and the size of its terminal.
	StreamInput StreamKind = "input"
	// StreamSSH leads to an SSH server inside the task, which asks for no password.
	StreamSSH StreamKind = "ssh"
	// StreamGet and StreamPut move files out of the task and into it.
	StreamGet StreamKind = "get"
	StreamPut StreamKind = "put"
	// StreamPower leads to the host, and not to a task. It has the outcome of a [PowerRequest].
	StreamPower StreamKind = "power"
	// StreamUsage leads to the executor, and has a [HostUsage]. It needs [FeatureUsage].
	StreamUsage StreamKind = "usage"
	// StreamAdmin leads to the host. It takes one request about cordons, reservations or
	// a device's history, and has the answer. It needs [FeatureAdmin].
	StreamAdmin StreamKind = "admin"
)

// IsKnown reports whether this release has that kind of stream to a task.
func (k StreamKind) IsKnown() bool {
	return k.OutlivesTask() || k == StreamInput || k == StreamSSH || k == StreamPut
}

// OutlivesTask reports whether the kind works for as long as the task's folder is kept.
func (k StreamKind) OutlivesTask() bool { return k == StreamOutput || k == StreamGet }

// StreamRequest asks an executor for a stream.
type StreamRequest struct {
	Task string     `json:"task"`
	Kind StreamKind `json:"kind"`
	// Output is the [OutputLabel] of a task that has ended. With it, any executor on the
	// agent can find the task's folder. Leave it out while the task runs.
	Output string `json:"output,omitzero"`
	// Power goes with [StreamPower].
	Power *PowerRequest `json:"power,omitzero"`
}

// NeedsStreams reports whether only an executor with [FeatureStreams] can read the spec.
func (s Spec) NeedsStreams() bool { return s.Streams != nil || s.Dir != "" }

func (s Spec) checkStreams() error {
	const longestPath = 4096
	switch {
	case hasNUL(s.Dir) || len(s.Dir) > longestPath:
		return fmt.Errorf("dir: a path has no NUL character, and at most %d bytes", longestPath)
	case s.Slurm != nil && s.Dir != "" && !path.IsAbs(s.Dir):
		return errors.New("dir: a Slurm job has no folder of its own, so give an absolute path")
	case s.Streams == nil:
		return nil
	case s.Slurm != nil && (s.Streams.Stdin || s.Streams.Terminal != nil || s.Streams.Files):
		return errors.New("streams: a Slurm job runs on a node that has no executor, so it gets no input, terminal or files")
	}
	if w := s.Streams.Terminal; w != nil && w.Check() != nil {
		return fmt.Errorf("streams.terminal: %w", w.Check())
	}
	if e := s.Streams.Endpoint; e != nil && e.check() != nil {
		return fmt.Errorf("streams.endpoint: %w", e.check())
	}
	return nil
}
