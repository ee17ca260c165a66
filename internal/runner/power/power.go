// Package power lets a task switch its own devices, through a socket that only it can reach.
// The task sends a line such as "cycle bert", and reads "ok" or the reason why not.
package power

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/internal/streamproto"
)

const (
	longestLine = 256
	// lineTimeout keeps one silent client from shutting out the task's others.
	lineTimeout = 5 * time.Second
)

// Hook serves the socket, and switches on what the task has left off.
type Hook struct {
	runner.NopHook
	Upkeep devicemgr.Upkeep

	// listener is nil unless the task has a device that can be switched.
	listener net.Listener
	path     string
	stop     func()
}

// Restore switches on what the tasks of dead executors have left off, until ctx ends.
func Restore(ctx context.Context, registry *devicemgr.Registry) {
	const retryPause = 30 * time.Second
	var failed bool
	for ctx.Err() == nil {
		_, changed := registry.Snapshot()
		var retry <-chan time.Time
		if err := registry.Upkeep().RestorePower(ctx, ""); err != nil || failed {
			registry.SetProblem("power", err)
			failed = err != nil
		}
		if failed {
			changed, retry = nil, time.After(retryPause)
		}
		select {
		case <-changed:
		case <-retry:
		case <-ctx.Done():
		}
	}
}

// listeningGroup is a group of a machine that runs real processes.
type listeningGroup interface {
	Listen(name string) (net.Listener, string, error)
}

// Prestart implements [runner.Hook].
func (h *Hook) Prestart(e *runner.Execution) (err error) {
	group, ok := e.Group.(listeningGroup)
	if !ok || !h.Upkeep.CanSwitch(e.Allocation.Claim) {
		return nil
	}
	if h.listener, h.path, err = group.Listen("power"); err != nil {
		return fmt.Errorf("make the task's power socket: %w", err)
	}
	h.stop = runner.Background(context.Background(), func(ctx context.Context) { h.serve(ctx, e) })
	return nil
}

// Variables implements [runner.Hook].
func (h *Hook) Variables(e *runner.Execution) {
	if h.listener != nil {
		e.Env[api.EnvPower] = h.path
	}
}

// serve takes one request at a time, also during the task's grace period.
func (h *Hook) serve(ctx context.Context, e *runner.Execution) {
	context.AfterFunc(ctx, func() { _ = h.listener.Close() })
	for ctx.Err() == nil {
		conn, err := h.listener.Accept()
		if err != nil {
			time.Sleep(time.Millisecond) // it is closed, or out of descriptors
			continue
		}
		_ = conn.SetReadDeadline(time.Now().Add(lineTimeout))
		line, _ := bufio.NewReader(io.LimitReader(conn, longestLine)).ReadString('\n') // it need not end in one
		streamproto.WriteOutcome(conn, h.do(ctx, e, line))
		_ = conn.Close()
	}
}

func (h *Hook) do(ctx context.Context, e *runner.Execution, line string) error {
	action, device, _ := strings.Cut(strings.TrimSpace(line), " ")
	request := api.PowerRequest{Action: api.PowerAction(action), Device: device, User: e.Account.Name, Task: e.ID}
	if err := request.Check(); err != nil {
		return err
	} else if !slices.ContainsFunc(e.Grants, func(g devicemgr.Grant) bool { return device == g.ID || device == g.Name }) {
		return fmt.Errorf("this job does not hold %s", device)
	}
	return h.Upkeep.Power(ctx, request)
}

// Destroyed implements [runner.Hook].
func (h *Hook) Destroyed(ctx context.Context, e *runner.Execution, result runner.Result) runner.Result {
	if h.listener == nil {
		return result
	}
	h.stop()
	if err := h.Upkeep.RestorePower(context.WithoutCancel(ctx), e.ID); err != nil {
		result.Message += "; " + err.Error()
	}
	return result
}
