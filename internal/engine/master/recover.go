package master

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/mesos"
)

// hostCheckpoint names the folder of the part of a node that has no executor.
const hostCheckpoint = "host"

// recoverExecutors takes over those of an earlier master, with their frameworks and tasks.
// A framework then has its failover timeout in which to subscribe.
func (c *core) recoverExecutors(n *node) error {
	if n.Checkpoints == "" {
		return nil
	}
	entries, err := os.ReadDir(n.Checkpoints)
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != hostCheckpoint && err == nil {
			err = c.recoverExecutor(n, n.agentOptions(entry.Name()))
		}
	}
	return err
}

func (c *core) recoverExecutor(n *node, opts agent.Options) error {
	found, err := agent.Recover(opts)
	if errors.Is(err, agent.ErrNoExecutor) {
		return os.RemoveAll(opts.Checkpoint)
	} else if err != nil {
		return fmt.Errorf("take over an executor: %w", err)
	}
	f := c.findOrAdd(found.Framework)
	x := &executor{n, f, found.Executor, found.Agent}
	n.executors = append(n.executors, x)
	n.noteSandbox(x)
	for _, t := range found.Tasks {
		f.tasks[t.ID] = &task{id: t.ID, executor: x, resources: newFormat(t.Resources), latest: t.State, told: t.State}
	}
	c.follow(x.agent, func(event agent.Event) { c.relay(x, event) })
	return nil
}

// EndedSandboxes lists the sandboxes on an agent whose executors have ended.
func (m *Master) EndedSandboxes(id mesos.ID) []string {
	m.core.mu.Lock()
	defer m.core.mu.Unlock()
	n := m.core.nodes[id]
	relative, _ := fs.Glob(os.DirFS(n.WorkDir), "frameworks/*/executors/*/runs/*") // the pattern is good
	var all []string
	for _, path := range relative {
		all = append(all, filepath.Join(n.WorkDir, path))
	}
	maps.DeleteFunc(n.sandboxes, func(_, sandbox string) bool { return !slices.Contains(all, sandbox) })
	return slices.DeleteFunc(all, func(sandbox string) bool {
		return slices.ContainsFunc(n.executors, func(x *executor) bool { return x.agent.Sandbox() == sandbox })
	})
}
