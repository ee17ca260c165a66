package remote

import (
	"context"
	"fmt"
	"os"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/runner"
)

// task is a hook that brings a task its files, and lets streams reach it while it runs.
type task struct {
	runner.NopHook
	server  *Server
	streams api.Streams
	stdin   func() *os.File

	// These are set before the server can find the task. input is nil if it has none.
	execution *runner.Execution
	input     *input
	endInput  context.CancelFunc
}

// Hook returns the hook for one task, which must be its last. stdin is called after
// Prestart, and returns where to write the task's input, or nil.
func (s *Server) Hook(streams api.Streams, stdin func() *os.File) runner.Hook {
	return &task{server: s, streams: streams, stdin: stdin}
}

// Prestart implements [runner.Hook].
func (t *task) Prestart(e *runner.Execution) error {
	t.execution = e
	if !t.streams.Files {
		return nil
	}
	if err := t.stage(); err != nil {
		return fmt.Errorf("cannot get the task's files: %w", err)
	}
	return t.findSentCommand()
}

// Variables makes the task known before its command starts, since a client may come as soon as that has.
func (t *task) Variables(e *runner.Execution) {
	if file := t.stdin(); file != nil {
		t.input = &input{file: file, streams: t.streams}
		t.input.over, t.endInput = context.WithCancel(context.Background())
	}
	t.server.mu.Lock()
	defer t.server.mu.Unlock()
	t.server.tasks[e.ID] = t
}

// Destroyed implements [runner.Hook].
func (t *task) Destroyed(_ context.Context, e *runner.Execution, result runner.Result) runner.Result {
	if t.input != nil {
		t.endInput()
	}
	t.server.mu.Lock()
	defer t.server.mu.Unlock()
	delete(t.server.tasks, e.ID)
	return result
}
