// Package engine is Mesos for one host, inside the program that uses it. The scheduler and
// the executor speak Mesos' own APIs to it, so they work as they do on a cluster.
//
// Packages master and agent do the work, and the fakes in testing/ are those two as well.
// An engine keeps all its state in one folder:
//
//	id              the agent's
//	machine         the id of the machine that its executors are on
//	private/        the sockets, and a checkpoint of each executor; only its user may enter
//	frameworks/     the executors' sandboxes
//
// Executors do not end with the program. The next engine in that folder takes them over.
package engine

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/internal/engine/master"
	"github.com/hotbay/hotbay/internal/leaf/plainfile"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// RecoveryTimeout is how long executors wait for the next engine. They then end their tasks.
	RecoveryTimeout = 7 * 24 * time.Hour
	// allocationInterval is only a backstop: the end of a task and a REVIVE make offers at once.
	allocationInterval = 250 * time.Millisecond
)

// Options describe the host. All are required.
type Options struct {
	// Dir is absolute. The caller sees to it that no other engine uses it.
	Dir       string
	Hostname  string
	Resources []mesos.Resource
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
	name, err := readOrWrite(filepath.Join(opts.Dir, "id"), strings.ToLower(rand.Text()[:12])+"-S0")
	if err := cmp.Or(err, checkMachine(opts.Dir)); err != nil {
		return nil, err
	}
	id := mesos.ID{Value: name}
	listener, err := agent.ListenPrivately(Client(opts.Dir).Socket)
	if err != nil {
		return nil, err
	}
	e := &Engine{opts, master.New(listener, master.Options{AllocationInterval: allocationInterval, Log: opts.Log}), id}
	_, err = e.master.AddAgent(master.Agent{
		ID: id, Hostname: opts.Hostname, WorkDir: opts.Dir, Checkpoints: filepath.Join(opts.Dir, "private"),
		Resources: opts.Resources, Cgroups: opts.Cgroups, RecoveryTimeout: RecoveryTimeout,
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

// checkMachine refuses a folder on a shared disk. Another machine's executors would look dead
// from here, and their jobs would be run again.
func checkMachine(dir string) error {
	own, _ := os.ReadFile("/etc/machine-id") // a container may have none
	path := filepath.Join(dir, "machine")
	if recorded, _ := fs.Glob(os.DirFS(dir), "private/*/run.json"); len(recorded) == 0 {
		_ = os.Remove(path) // with no executor, any machine may have the folder
	}
	machine, err := readOrWrite(path, string(own))
	if err == nil && machine != "" && machine != strings.TrimSpace(string(own)) {
		return fmt.Errorf("the executors in %s are on another machine: give each machine its own --state-dir, or remove %s if they have ended", dir, path)
	}
	return err
}

// readOrWrite returns the word in a file, and first writes one if there is no file.
func readOrWrite(path, word string) (string, error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data = []byte(word)
		err = plainfile.Replace(path, data)
	}
	return strings.TrimSpace(string(data)), err
}

// Shutdown ends the executors and their tasks. To leave them running, just exit.
func (e *Engine) Shutdown() error { return e.master.Close() }
