package master

import (
	"errors"
	"fmt"
	"os"

	"github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/mesos"
)

// hostCheckpoint names the folder of the part of a node that has no executor. No
// executor's name is longer, so a path that is too long for a socket fails at the start.
const hostCheckpoint = "node-itself"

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
	for _, t := range found.Tasks {
		f.tasks[t.ID] = &task{id: t.ID, executor: x, resources: newFormat(t.Resources), latest: t.State, told: t.State}
	}
	c.follow(x.agent, func(event agent.Event) { c.relay(x, event) })
	return nil
}

// LiveSandboxes has those of an agent's executors that have not ended.
func (m *Master) LiveSandboxes(id mesos.ID) map[string]bool {
	m.core.mu.Lock()
	defer m.core.mu.Unlock()
	live := map[string]bool{}
	for _, x := range m.core.nodes[id].executors {
		live[x.agent.Sandbox()] = true
	}
	return live
}
