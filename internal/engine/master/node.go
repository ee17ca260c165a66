package master

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// node is an agent with its executors and its resource provider.
type node struct {
	Agent
	info        mesos.AgentInfo
	opts        *Options
	unreachable bool
	deactivated bool
	// window is nil unless maintenance is planned.
	window    *mesos.Unavailability
	executors []*executor
	// host is the part that has no executor, and serves the resource provider.
	host *agent.Agent
	// provided is the provider's total at that version, as far as the master knows.
	provided []mesos.Resource
	version  string
}

// executor is one run of an executor, under an agent of its own.
type executor struct {
	node      *node
	framework *framework
	info      mesos.ExecutorInfo
	agent     *agent.Agent
}

// isLegacy is true if it answers as Mesos 1.3 does.
func (n *node) isLegacy() bool { return n.opts.Mesos13 != nil }

func (n *node) total() []mesos.Resource { return mesos.Add(newFormat(n.Resources), n.provided) }

// agentOptions takes the name of the checkpoint, in case the node keeps any.
func (n *node) agentOptions(checkpoint string) agent.Options {
	opts := agent.Options{
		WorkDir: n.WorkDir, Info: n.info, Host: n.host, Cgroups: n.Cgroups, RecoveryTimeout: n.RecoveryTimeout, Mesos13: n.opts.Mesos13, Log: n.opts.Log,
	}
	if n.Checkpoints != "" {
		opts.Checkpoint = filepath.Join(n.Checkpoints, checkpoint)
	}
	return opts
}

func (n *node) executor(f *framework, id mesos.ID) *executor {
	if i := slices.IndexFunc(n.executors, func(x *executor) bool { return x.framework == f && x.info.ExecutorID == id }); i >= 0 {
		return n.executors[i]
	}
	return nil
}

func (n *node) startExecutor(f *framework, info mesos.ExecutorInfo) (*executor, error) {
	command := []string{"/bin/sh", "-c", info.Command.Value}
	if shell := info.Command.Shell; shell != nil && !*shell {
		command = append([]string{info.Command.Value}, info.Command.Arguments[min(1, len(info.Command.Arguments)):]...)
	}
	env := slices.Clone(n.Env)
	for _, v := range info.Command.Environment.Variables {
		env = append(env, v.Name+"="+v.Value)
	}
	opts := n.agentOptions(strings.ToLower(rand.Text()[:10]))
	opts.WorkDir = filepath.Join(n.WorkDir, "frameworks", f.info.ID.Value)
	opts.Command, opts.Env = slices.Concat(n.Wrapper, command), env
	opts.Framework, opts.ExecutorID, opts.Token = &f.info, info.ExecutorID.Value, rand.Text()
	started, err := agent.Start(opts)
	if err != nil {
		return nil, err
	}
	x := &executor{n, f, info, started}
	n.executors = append(n.executors, x)
	return x, nil
}

// resolve turns /frameworks/ID/executors/ID/runs/latest, which Mesos 1.3 lacks, into
// that executor's sandbox.
func (n *node) resolve(path string) string {
	owner, file, virtual := strings.Cut(path, "/runs/latest/")
	if !virtual || n.isLegacy() {
		return path
	}
	runs := filepath.Join(n.WorkDir, owner, "runs")
	entries, _ := os.ReadDir(runs) // the file is then not found
	var latest time.Time
	for _, entry := range entries {
		// Nobody writes to an executor's own stdout, so its time is that of the start.
		if info, err := os.Stat(filepath.Join(runs, entry.Name(), "stdout")); err == nil && info.ModTime().After(latest) {
			latest, path = info.ModTime(), filepath.Join(runs, entry.Name(), file)
		}
	}
	return path
}

func isProvided(r mesos.Resource) bool { return r.ProviderID.Value != "" }

// pollProvider takes in an update of the agent's provider. That is a little late,
// as it is for a real master.
func (n *node) pollProvider() (changed bool) {
	total, version := n.host.Provided()
	if version == n.version || n.unreachable {
		return false
	}
	n.provided, n.version = total, version
	return true
}

// outdated reports whether the agent would drop the launch.
func (n *node) outdated(l launch) bool {
	_, version := n.host.Provided()
	return version != n.version && slices.ContainsFunc(l.tasks, func(t mesos.TaskInfo) bool { return slices.ContainsFunc(t.Resources, isProvided) })
}

// convert carries out an operation other than a launch. It returns the offered
// resources as they then are, and any objection of the master's.
func (n *node) convert(framework mesos.ID, offered []mesos.Resource, op scheduler.Operation) ([]mesos.Resource, string) {
	consumed, converted := op.Conversion()
	left, within := mesos.Subtract(offered, newFormat(consumed))
	if !within {
		return offered, "The offer does not contain " + describe(consumed)
	} else if slices.ContainsFunc(consumed, func(r mesos.Resource) bool { return !isProvided(r) }) {
		return offered, "This master reserves only a provider's resources"
	}
	untouched, _ := mesos.Subtract(n.provided, newFormat(consumed))
	n.provided = mesos.Add(untouched, newFormat(converted))
	n.host.Apply(framework, op, n.version)
	return mesos.Add(left, newFormat(converted)), ""
}
