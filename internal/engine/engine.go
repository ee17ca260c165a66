// Package engine is Mesos for one host, inside the program that uses it. The scheduler and
// the executor speak Mesos' own APIs to it, so they work as they do on a cluster.
//
// Packages master and agent do the work, and the fakes in testing/ are those two as well.
// An engine keeps all its state in one folder:
//
//	id              the agent's
//	private/        the sockets, and a checkpoint of each executor; only its user may enter
//	frameworks/     the executors' sandboxes
//
// Executors do not end with the program. The next engine in that folder takes them over.
package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/internal/engine/master"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
	"github.com/hotbay/hotbay/internal/runner/sandbox"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// RecoveryTimeout is how long executors wait for the next engine. They then end their tasks.
	RecoveryTimeout = 7 * 24 * time.Hour
	// allocationInterval is only a backstop: the end of a task and a REVIVE make offers at once.
	allocationInterval = 250 * time.Millisecond
	collectEvery       = 10 * time.Second
)

// Options describe the host. All are required but Attributes, Env and Cgroups.
type Options struct {
	// Dir is absolute. The caller sees to it that no other engine uses it.
	Dir        string
	Hostname   string
	Resources  []mesos.Resource
	Attributes map[string]string
	// Env is added to each executor's environment.
	Env []string
	// Cgroups gives each executor its own, which needs root.
	Cgroups bool
	// KeepSandboxes returns how long a sandbox stays after its executor has ended.
	KeepSandboxes func() time.Duration
	Log           *slog.Logger
}

// Engine is a master with one agent.
type Engine struct {
	opts   Options
	master *master.Master
	agent  mesos.ID
}

// Start takes over the executors of the last engine in that folder.
func Start(opts Options) (*Engine, error) {
	if err := os.MkdirAll(opts.Dir, 0o755); err != nil {
		return nil, err
	}
	id, err := agentID(filepath.Join(opts.Dir, "id"))
	if err != nil {
		return nil, err
	}
	listener, err := agent.ListenPrivately(Client(opts.Dir).Socket)
	if err != nil {
		return nil, err
	}
	e := &Engine{opts, master.New(listener, master.Options{AllocationInterval: allocationInterval, Log: opts.Log}), id}
	_, err = e.master.AddAgent(master.Agent{
		ID: id, Hostname: opts.Hostname, WorkDir: opts.Dir, Checkpoints: filepath.Join(opts.Dir, "private"),
		Resources: opts.Resources, Attributes: opts.Attributes, Env: opts.Env, Cgroups: opts.Cgroups, RecoveryTimeout: RecoveryTimeout,
	})
	if err != nil {
		return nil, errors.Join(err, listener.Close()) // closing the master would end the executors that it has found
	}
	e.master.Serve()
	return e, nil
}

// Client says how to reach the engine in that folder.
func Client(dir string) scheduler.Options {
	return scheduler.Options{Master: "engine", Socket: filepath.Join(dir, "private", "master.sock")}
}

func agentID(path string) (mesos.ID, error) {
	id, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		id = []byte(strings.ToLower(rand.Text()[:12]) + "-S0\n")
		err = plainfile.Replace(path, id)
	}
	return mesos.ID{Value: strings.TrimSpace(string(id))}, err
}

// Collect removes old sandboxes, until ctx ends.
func (e *Engine) Collect(ctx context.Context) {
	for {
		for _, dir := range e.master.EndedSandboxes(e.agent) {
			if err := sandbox.Collect(ctx, dir, e.opts.KeepSandboxes()); err != nil && ctx.Err() == nil {
				e.opts.Log.Warn("could not remove a sandbox", "error", err)
			}
			runs := filepath.Dir(dir)
			_ = cmp.Or(os.Remove(runs), os.Remove(filepath.Dir(runs))) // unless they have more
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(collectEvery):
		}
	}
}

// Shutdown ends the executors and their tasks. To leave them running, just exit.
func (e *Engine) Shutdown() error { return e.master.Close() }
