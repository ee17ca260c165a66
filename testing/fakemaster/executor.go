package fakemaster

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"slices"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// executor is one run of an executor, under a fake agent of its own.
type executor struct {
	node  *node
	info  mesos.ExecutorInfo
	agent *fakeagent.Agent
}

func (f *framework) executor(agent, id mesos.ID) *executor {
	if i := slices.IndexFunc(f.executors, func(e *executor) bool { return e.node.info.ID == agent && e.info.ExecutorID == id }); i >= 0 {
		return f.executors[i]
	}
	return nil
}

// start carries out a launch that has been found valid.
func (m *Master) start(f *framework, n *node, info mesos.ExecutorInfo, l launch) (err error) {
	e := f.executor(n.info.ID, info.ExecutorID)
	if e == nil {
		if e, err = m.newExecutor(f, n, info); err != nil {
			return err
		}
	}
	for i, t := range l.tasks {
		l.tasks[i].Executor = &e.info
		f.tasks[t.TaskID] = &task{id: t.TaskID, executor: e, resources: newFormat(t.Resources), latest: mesos.TaskStaging, told: mesos.TaskStaging}
	}
	if l.group {
		err = e.agent.LaunchGroup(l.tasks...)
	} else {
		err = e.agent.Launch(l.tasks[0])
	}
	if err != nil {
		for _, t := range l.tasks {
			delete(f.tasks, t.TaskID)
		}
	}
	n.sandboxes["/frameworks/"+f.info.ID.Value+"/executors/"+info.ExecutorID.Value] = e.agent.Sandbox()
	return err
}

func (m *Master) newExecutor(f *framework, n *node, info mesos.ExecutorInfo) (*executor, error) {
	command := []string{"/bin/sh", "-c", info.Command.Value}
	if shell := info.Command.Shell; shell != nil && !*shell {
		command = append([]string{info.Command.Value}, info.Command.Arguments[min(1, len(info.Command.Arguments)):]...)
	}
	env := slices.Clone(n.Env)
	for _, v := range info.Command.Environment.Variables {
		env = append(env, v.Name+"="+v.Value)
	}
	agent, err := fakeagent.Start(fakeagent.Options{
		WorkDir: filepath.Join(n.WorkDir, "frameworks", f.info.ID.Value), Command: slices.Concat(n.Wrapper, command), Env: env,
		Framework: &f.info, Info: n.info, ExecutorID: info.ExecutorID.Value, Mesos13: m.opts.Mesos13, Token: rand.Text(), Host: n.host,
	})
	if err != nil {
		return nil, err
	}
	e := &executor{n, info, agent}
	f.executors = append(f.executors, e)
	m.workers.Go(func() {
		for event := range agent.Events(context.Background()) {
			m.mu.Lock()
			m.relay(f, e, event)
			m.mu.Unlock()
		}
	})
	return e, nil
}

func (m *Master) relay(f *framework, e *executor, event fakeagent.Event) {
	agentID, id, stream := e.node.info.ID, e.info.ExecutorID, f.stream
	if e.node.unreachable {
		stream = nil
	}
	switch {
	case event.Update != nil:
		f.update(*event.Update)
	case event.Message != nil:
		stream.send(scheduler.Event{Type: scheduler.EventMessage, Message: scheduler.Message{AgentID: agentID, ExecutorID: id, Data: event.Message.Data}})
	case slices.Contains(f.executors, e):
		stream.send(scheduler.Event{Type: scheduler.EventFailure, Failure: scheduler.Failure{AgentID: agentID, ExecutorID: id, Status: new(int32(event.Failure.Status))}})
		f.executors = slices.DeleteFunc(f.executors, func(other *executor) bool { return other == e })
		m.workers.Go(func() { _ = e.agent.Close() }) // its listener is all that could fail
	}
}
