package e2e

import (
	"bytes"
	"context"
	"encoding/json"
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
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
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

	streamID  string
	framework mesos.ID
	agentID   chan mesos.ID
	// operations wait for an offer.
	operations chan operation
	events     chan fakeagent.Event
}

// The parts of the scheduler API that the tests need.
type (
	schedulerCall struct {
		Type        string      `json:"type"`
		FrameworkID mesos.ID    `json:"framework_id,omitzero"`
		Subscribe   *signUp     `json:"subscribe,omitzero"`
		Accept      *answer     `json:"accept,omitzero"`
		Acknowledge *receipt    `json:"acknowledge,omitzero"`
		Kill        *mesos.Kill `json:"kill,omitzero"`
		Message     *letter     `json:"message,omitzero"`
	}
	signUp struct {
		FrameworkInfo mesos.FrameworkInfo `json:"framework_info"`
	}
	answer struct {
		OfferIDs   []mesos.ID         `json:"offer_ids"`
		Operations []operation        `json:"operations,omitempty"`
		Filters    map[string]float64 `json:"filters"`
	}
	operation struct {
		Type        string                      `json:"type"`
		Launch      map[string][]mesos.TaskInfo `json:"launch,omitempty"`
		LaunchGroup *groupLaunch                `json:"launch_group,omitzero"`
	}
	groupLaunch struct {
		Executor  mesos.ExecutorInfo  `json:"executor"`
		TaskGroup mesos.TaskGroupInfo `json:"task_group"`
	}
	receipt struct {
		AgentID mesos.ID `json:"agent_id"`
		TaskID  mesos.ID `json:"task_id"`
		UUID    []byte   `json:"uuid"`
	}
	letter struct {
		AgentID    mesos.ID `json:"agent_id"`
		ExecutorID mesos.ID `json:"executor_id"`
		Data       []byte   `json:"data"`
	}
	schedulerEvent struct {
		Subscribed struct {
			FrameworkID mesos.ID `json:"framework_id"`
		}
		Offers struct {
			Offers []struct {
				ID      mesos.ID
				AgentID mesos.ID `json:"agent_id"`
			}
		}
		Update *mesos.Update
		// Failure has the status -1 if the executor never started.
		Failure *struct{ Status int32 }
	}
)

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
	if os.Getenv("MESOS_BIN_DIR") == "" {
		t.Skip("needs a real Mesos: set MESOS_BIN_DIR")
	}
	m := &realMesos{
		host: newHost(t, onlyV1(t)[0]), master: "127.0.0.1:" + freePort(t),
		agentID: make(chan mesos.ID, 1), operations: make(chan operation, 100), events: make(chan fakeagent.Event, 10_000),
	}
	m.agentFlags = []string{
		"--master=" + m.master, "--port=" + freePort(t), "--work_dir=" + m.path("agent"), "--runtime_dir=" + m.path("runtime"),
		"--fetcher_cache_dir=" + m.path("cache"), "--launcher_dir=" + os.Getenv("MESOS_BIN_DIR"), "--resources=cpus:8;mem:4096;disk:1024",
		"--containerizers=mesos", "--launcher=linux", "--isolation=cgroups/cpu,cgroups/mem,cgroups/pids", "--cgroups_enable_cfs",
		"--no-systemd_enable_support", "--registration_backoff_factor=500ms",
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
		if text := readFile(log); m.t.Failed() {
			m.t.Logf("the end of %s:\n%s", log, text[max(0, len(text)-2000):])
		}
	}
}

// startAgent gives the agent a cgroup namespace, and mounts of that alone. So
// all its cgroups are inside the test's, and it sees no cgroup2 mount, with which
// it would not start on a hybrid host.
func (m *realMesos) startAgent() {
	mounts := "umount -l /sys/fs/cgroup && mount -t tmpfs none /sys/fs/cgroup"
	for _, controllers := range v1Hierarchies() {
		mounts += fmt.Sprintf(" && mkdir /sys/fs/cgroup/%[1]s && mount -t cgroup -o %[1]s none /sys/fs/cgroup/%[1]s", controllers)
		if strings.Contains(controllers, ",") {
			mounts += fmt.Sprintf(" && ln -s %s /sys/fs/cgroup/cpu", controllers)
		}
	}
	wrapper := m.container.command("unshare", "--cgroup", "--mount", "sh", "-c", mounts+` && exec "$@"`, "sh")
	m.agent = m.daemon(wrapper, "mesos-agent", m.agentFlags...)
}

// start starts Mesos and subscribes to it.
func (m *realMesos) start() {
	t := m.t
	t.Helper()
	_, port, _ := net.SplitHostPort(m.master)
	m.daemon(nil, "mesos-master", "--port="+port, "--work_dir="+m.path("master"), "--registry=in_memory", "--allocation_interval=20ms")
	m.startAgent()

	var stream *http.Response
	framework := mesos.FrameworkInfo{User: "root", Name: "e2e", Checkpoint: true,
		Capabilities: []mesos.Capability{{Type: mesos.PartitionAware}, {Type: mesos.TaskKillingState}}}
	eventually(t, "the master takes a subscription", func() bool {
		var err error
		stream, err = m.post("/api/v1/scheduler", marshal(schedulerCall{Type: "SUBSCRIBE", Subscribe: &signUp{framework}})) //nolint:bodyclose // in Cleanup
		return err == nil
	})
	m.streamID = stream.Header.Get("Mesos-Stream-Id")
	var listening sync.WaitGroup
	listening.Go(func() { m.listen(stream.Body) })
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the executor's log:\n%s", readFile(m.Sandbox()+"/stderr"))
		}
		_ = m.call(schedulerCall{Type: "TEARDOWN"})
		_ = stream.Body.Close()
		listening.Wait()
		eventually(t, "the executor has left the ledger", func() bool { return t.Failed() || len(m.leftovers()) == 0 })
	})
	eventually(t, "the agent has been offered", func() bool { return len(m.agentID) > 0 })
}

func marshal(call schedulerCall) []byte {
	data, _ := json.Marshal(call)
	return data
}

func (m *realMesos) post(path string, body []byte) (*http.Response, error) {
	req, err := http.NewRequest(http.MethodPost, "http://"+m.master+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if m.streamID != "" {
		req.Header.Set("Mesos-Stream-Id", m.streamID)
	}
	resp, err := http.DefaultClient.Do(req)
	if err == nil && resp.StatusCode >= 300 {
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return nil, fmt.Errorf("the master answered %s: %s", resp.Status, text)
	}
	return resp, err
}

func (m *realMesos) send(path string, body []byte) error {
	resp, err := m.post(path, body)
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func (m *realMesos) call(call schedulerCall) error {
	call.FrameworkID = m.framework
	return m.send("/api/v1/scheduler", marshal(call))
}

// listen ignores the errors of its calls: the test times out without them.
func (m *realMesos) listen(stream io.Reader) {
	defer close(m.events)
	for records := mesos.NewRecordReader(stream, mesos.MaxFrameSize); ; {
		var event schedulerEvent
		if record, err := records.Next(); err != nil || json.Unmarshal(record, &event) != nil {
			return
		}
		if id := event.Subscribed.FrameworkID; id.Value != "" {
			m.framework = id
		}
		for _, offer := range event.Offers.Offers {
			reply := answer{OfferIDs: []mesos.ID{offer.ID}, Filters: map[string]float64{"refuse_seconds": 0}}
			select {
			case op := <-m.operations:
				reply.Operations = []operation{op}
			case m.agentID <- offer.AgentID:
			default:
			}
			_ = m.call(schedulerCall{Type: "ACCEPT", Accept: &reply})
		}
		if event.Failure != nil {
			m.events <- fakeagent.Event{Failure: &fakeagent.Failure{Status: syscall.WaitStatus(event.Failure.Status)}}
		} else if event.Update != nil {
			status := event.Update.Status
			if m.events <- (fakeagent.Event{Update: &status}); status.UUID != nil {
				_ = m.call(schedulerCall{Type: "ACKNOWLEDGE", Acknowledge: &receipt{status.AgentID, status.TaskID, status.UUID}})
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
	task.Executor = new(m.executor())
	m.operations <- operation{Type: "LAUNCH", Launch: map[string][]mesos.TaskInfo{"task_infos": {task}}}
	return nil
}

func (m *realMesos) launchGroup(tasks ...mesos.TaskInfo) {
	for i := range tasks {
		tasks[i] = m.complete(tasks[i])
	}
	m.operations <- operation{Type: "LAUNCH_GROUP", LaunchGroup: &groupLaunch{m.executor(), mesos.TaskGroupInfo{Tasks: tasks}}}
}

func (m *realMesos) Kill(task string, policy *mesos.KillPolicy) error {
	return m.call(schedulerCall{Type: "KILL", Kill: &mesos.Kill{TaskID: mesos.ID{Value: task}, KillPolicy: policy}})
}

// Events can have only one reader.
func (m *realMesos) Events(ctx context.Context) iter.Seq[fakeagent.Event] {
	return func(yield func(fakeagent.Event) bool) {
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
	found, _ := filepath.Glob(m.path("agent/slaves/*-S0/frameworks/*/executors/hotbay/runs/latest"))
	return strings.Join(found, "")
}
