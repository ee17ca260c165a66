package e2e

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	engine "github.com/hotbay/hotbay/internal/engine/agent"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/scheduler"
)

// realMesos is a master and an agent from $MESOS_BIN_DIR, and the least of a
// scheduler that makes them a [testbed.Cluster].
type realMesos struct {
	*host
	master     string
	agentFlags []string
	// env is that of both daemons.
	env     []string
	agent   *exec.Cmd
	daemons []*exec.Cmd
	// mayCrash is for a test that means them to.
	mayCrash bool

	subscription *wire.Subscription
	framework    mesos.ID
	agentID      chan mesos.ID
	// operations wait for an offer.
	operations chan wire.Operation
	events     chan engine.Event
	// accepted is when the latest operation was sent.
	accepted atomic.Pointer[time.Time]
}

func freePort(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

// newRealMesos makes the host. The test can still change the agent's settings.
func newRealMesos(t *testing.T) *realMesos {
	t.Helper()
	needMesos(t)
	return newRealMesosOn(t, onlyV1(t)[0])
}

func needMesos(t *testing.T) {
	t.Helper()
	if os.Getenv("MESOS_BIN_DIR") == "" {
		t.Skip("needs a real Mesos: set MESOS_BIN_DIR")
	}
}

// newRealMesosOn gives the agent the flags of the manual's unit, and folders and ports of its own.
func newRealMesosOn(t *testing.T, cgroups mode) *realMesos {
	t.Helper()
	m := &realMesos{
		host: newHost(t, cgroups), master: "127.0.0.1:" + freePort(t),
		agentID: make(chan mesos.ID, 1), operations: make(chan wire.Operation, 100), events: make(chan engine.Event, 10_000),
	}
	m.agentFlags = strings.Fields(strings.ReplaceAll(example(t, "examples/mesos-agent.service", `ExecStart=mesos-agent(.*?[^\\])\n`), `\`, ""))
	for name, value := range map[string]string{
		"master": m.master, "port": freePort(t), "work_dir": m.path("agent"), "runtime_dir": m.path("runtime"), "fetcher_cache_dir": m.path("cache"),
		"launcher_dir": os.Getenv("MESOS_BIN_DIR"), "resources": "cpus:8;mem:4096;disk:1024", "registration_backoff_factor": "500ms",
	} {
		m.set(name, value)
	}
	t.Cleanup(m.stopDaemons)
	return m
}

// set replaces or adds one of the agent's flags.
func (m *realMesos) set(name, value string) {
	m.agentFlags = slices.DeleteFunc(m.agentFlags, func(flag string) bool { return strings.HasPrefix(flag, "--"+name+"=") })
	m.agentFlags = append(m.agentFlags, "--"+name+"="+value)
}

func (m *realMesos) daemon(wrapper []string, name string, flags ...string) *exec.Cmd {
	t := m.t
	t.Helper()
	log, err := os.CreateTemp(m.dir, name)
	must(t, err)
	defer log.Close()
	argv := slices.Concat(wrapper, []string{filepath.Join(os.Getenv("MESOS_BIN_DIR"), name), "--ip=127.0.0.1", "--hostname=localhost"}, flags)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append([]string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + m.dir}, m.env...), log, log
	must(t, cmd.Start())
	m.daemons = append(m.daemons, cmd)
	return cmd
}

func (m *realMesos) stopDaemons() {
	for _, cmd := range m.daemons {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	logs, _ := filepath.Glob(m.path("mesos-*"))
	for _, log := range logs {
		text, _, crashed := strings.Cut(readFile(log), "*** Check failure stack trace")
		if crashed && !m.mayCrash {
			m.t.Errorf("%s has crashed", filepath.Base(log))
		}
		if m.t.Failed() {
			m.t.Logf("the end of %s:\n%s", log, text[max(0, len(text)-2000):])
		}
	}
}

// startAgent gives the agent a cgroup namespace, and mounts of that alone. So
// all its cgroups are inside the test's, and it sees no cgroup2 mount, with which
// it would not start on a hybrid host.
func (m *realMesos) startAgent() {
	mounts := "umount -l /sys/fs/cgroup && mount -t tmpfs none /sys/fs/cgroup"
	mounts += " && ln -s pids /sys/fs/cgroup/systemd" // by which slurmd knows cgroup v1
	for _, controllers := range v1Hierarchies() {
		mounts += fmt.Sprintf(" && mkdir /sys/fs/cgroup/%[1]s && mount -t cgroup -o %[1]s none /sys/fs/cgroup/%[1]s", controllers)
		if strings.Contains(controllers, ",") {
			mounts += fmt.Sprintf(" && ln -s %s /sys/fs/cgroup/cpu", controllers)
		}
	}
	container := m.container.command()
	if m.mode == v2 {
		// Each start must see the same root, so it cannot be a leaf of its own.
		mounts = "umount -l /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && mkdir -p /sys/fs/cgroup/mesos"
		container = []string{"sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$@"`, m.container.dirs[0]}
	}
	wrapper := slices.Concat(container, []string{"unshare", "--cgroup", "--mount", "sh", "-c", mounts + ` && exec "$@"`, "sh"})
	m.agent = m.daemon(wrapper, "mesos-agent", m.agentFlags...)
}

func (m *realMesos) startMaster(flags ...string) *exec.Cmd {
	_, port, _ := net.SplitHostPort(m.master)
	usual := []string{"--port=" + port, "--work_dir=" + m.path("master"), "--allocation_interval=20ms"}
	usual = slices.DeleteFunc(append(usual, "--registry=in_memory"), func(flag string) bool {
		name, _, _ := strings.Cut(flag, "=")
		return slices.ContainsFunc(flags, func(given string) bool { return strings.HasPrefix(given, name+"=") })
	})
	return m.daemon(nil, "mesos-master", append(usual, flags...)...)
}

// start starts Mesos and subscribes to it.
func (m *realMesos) start() {
	t := m.t
	t.Helper()
	m.startMaster()
	m.startAgent()

	client, err := wire.NewClient(wire.Options{Master: m.master})
	must(t, err)
	framework := mesos.FrameworkInfo{User: "root", Name: "e2e", Checkpoint: true,
		Capabilities: []mesos.Capability{{Type: mesos.PartitionAware}, {Type: mesos.TaskKillingState}}}
	eventually(t, "the master takes a subscription", func() bool {
		m.subscription, err = client.Subscribe(context.Background(), framework)
		return err == nil
	})
	var listening sync.WaitGroup
	listening.Go(m.listen)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the executor's log:\n%s", readFile(m.Sandbox()+"/stderr"))
		}
		_ = m.call(wire.Call{Type: wire.CallTeardown})
		m.subscription.Close()
		listening.Wait()
		eventually(t, "the executor has left the ledger", func() bool { return t.Failed() || len(m.leftovers()) == 0 })
	})
	eventually(t, "the agent has been offered", func() bool { return len(m.agentID) > 0 })
}

// operate makes a call of the operator API.
func operate(master, call string) error {
	resp, err := http.Post("http://"+master+"/api/v1", "application/json", strings.NewReader(call))
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("the master answered %s: %s", resp.Status, text)
	}
	return err
}

func (m *realMesos) call(call wire.Call) error {
	call.FrameworkID = m.framework
	return m.subscription.Send(call)
}

// listen ignores the errors of its calls: the test times out without them.
func (m *realMesos) listen() {
	defer close(m.events)
	for {
		event, err := m.subscription.Next()
		if err != nil {
			return
		}
		for _, offer := range event.Offers.Offers {
			reply := wire.Accept{OfferIDs: []mesos.ID{offer.ID}, Filters: &wire.Filters{}}
			select {
			case op := <-m.operations:
				reply.Operations = []wire.Operation{op}
				m.accepted.Store(new(time.Now()))
			case m.agentID <- offer.AgentID:
			default:
			}
			_ = m.call(wire.Call{Type: wire.CallAccept, Accept: &reply})
		}
		switch status := event.Update.Status; event.Type {
		case wire.EventSubscribed:
			m.framework = event.Subscribed.FrameworkID
		case wire.EventFailure:
			m.events <- engine.Event{Failure: &engine.Failure{Status: syscall.WaitStatus(*cmp.Or(event.Failure.Status, new(int32)))}}
		case wire.EventUpdate:
			if m.events <- (engine.Event{Update: &status}); status.UUID != nil {
				_ = m.call(wire.Call{Type: wire.CallAcknowledge, Acknowledge: &wire.Acknowledge{AgentID: status.AgentID, TaskID: status.TaskID, UUID: status.UUID}})
			}
		}
	}
}

func (m *realMesos) executor() mesos.ExecutorInfo {
	return mesos.ExecutorInfo{
		Type: "CUSTOM", ExecutorID: mesos.ID{Value: "hotbay"}, FrameworkID: m.framework,
		Command: &mesos.CommandInfo{
			Value:       fmt.Sprintf("exec %s --config %s", program("hotbay-executor"), m.path("config.yaml")),
			User:        "root",
			Environment: mesos.Variables{Variables: []mesos.Variable{{Name: "GORACE", Value: "atexit_sleep_ms=0 halt_on_error=1"}}},
		},
		Resources: []mesos.Resource{mesos.ScalarResource("cpus", 0.5), mesos.ScalarResource("mem", 256), mesos.ScalarResource("disk", 10)},
	}
}

func (m *realMesos) complete(task mesos.TaskInfo) mesos.TaskInfo {
	if task.Resources == nil {
		task = withResources(task, 0.25, 32)
	}
	task.Name, task.AgentID = task.TaskID.Value, <-m.agentID
	return task
}

func (m *realMesos) Launch(task mesos.TaskInfo) error {
	task = m.complete(task)
	task.Executor = cmp.Or(task.Executor, new(m.executor()))
	m.operations <- wire.Operation{Type: wire.OperationLaunch, Launch: wire.Launch{TaskInfos: []mesos.TaskInfo{task}}}
	return nil
}

func (m *realMesos) launchGroup(tasks ...mesos.TaskInfo) {
	for i := range tasks {
		tasks[i] = m.complete(tasks[i])
	}
	m.operations <- wire.Operation{Type: wire.OperationLaunchGroup, LaunchGroup: wire.LaunchGroup{Executor: m.executor(), TaskGroup: mesos.TaskGroupInfo{Tasks: tasks}}}
}

func (m *realMesos) Kill(task string, policy *mesos.KillPolicy) error {
	return m.call(wire.Call{Type: wire.CallKill, Kill: &wire.Kill{TaskID: mesos.ID{Value: task}, KillPolicy: policy}})
}

// Events can have only one reader.
func (m *realMesos) Events(ctx context.Context) iter.Seq[engine.Event] {
	return func(yield func(engine.Event) bool) {
		for {
			select {
			case event, open := <-m.events:
				if !open || !yield(event) {
					return
				}
			case <-ctx.Done():
				return
			}
		}
	}
}

func (m *realMesos) Sandbox() string {
	found, _ := filepath.Glob(m.path("agent/slaves/*-S0/frameworks/*/executors/*/runs/latest"))
	return strings.Join(found[:min(1, len(found))], "")
}
