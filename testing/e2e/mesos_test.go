package e2e

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/demo"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/scheduler"
)

// schedule starts Mesos, and a scheduler with a capacity task.
func (m *realMesos) schedule() *scheduler {
	m.t.Helper()
	m.start()
	s := newScheduler(m.t, m)
	s.launchCapacity("capacity")
	return s
}

func TestMesosPlaysTheDemo(t *testing.T) {
	m := newRealMesos(t)
	m.start()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	must(t, demo.Scenario{Cluster: m, Rack: m.rack, Isolated: true, Out: t.Output()}.Play(ctx))
}

func TestMesosAgentRestart(t *testing.T) {
	m := newRealMesos(t)
	kept, pulled := m.plug(1), m.plug(2)
	s := m.schedule()
	s.run(task("long", obedient, the(kept)))
	s.run(task("unlucky", forever, the(pulled)))

	must(t, m.agent.Process.Kill())
	_ = m.agent.Wait()
	m.pull(pulled)
	eventually(t, "the task has ended", func() bool { return strings.Contains(readFile(m.Sandbox()+"/stderr"), "task ended") })
	added := m.plug(3)
	m.startAgent()

	s.ends("unlucky", mesos.TaskFailed, api.CauseDeviceRemoved)
	s.sees(pulled.ID, absent)
	s.sees(added.ID, api.Free)
	s.finish(task("after", "true", the(added)))
	s.opens("long", "$HOTBAY_DEVICE_NODES")
	s.isDenied("long", added.Node)
	s.wentThrough("long", mesos.TaskRunning)
}

func TestMesosLimitsEndOnlyTheirTask(t *testing.T) {
	m := newRealMesos(t)
	m.set("cgroups_enable_cfs", "true")
	card := m.plug(1)
	s := m.schedule()
	s.run(specTask("bystander", api.Spec{Command: []string{"sh", "-c", obedient}, User: "nobody", Devices: []api.Request{the(card)}}))

	s.launch(withResources(task("hog", hog), 1, 32))
	s.ends("hog", mesos.TaskFailed, api.CauseOutOfMemory)
	// After each of these the agent cuts the container's quota to below the task's.
	for i := range 10 {
		s.finish(withResources(task(fmt.Sprint("wide", i), "true"), 4, 32))
	}
	s.opens("bystander", "$HOTBAY_DEVICE_NODES")
	wantEqual(t, "a write by path", s.ask("bystander", `echo hello >"$MESOS_SANDBOX/note"`), "")
	s.wentThrough("bystander", mesos.TaskRunning)
}

func TestMesosCarriesEveryKindOfCall(t *testing.T) {
	m := newRealMesos(t)
	card := m.plug(1)
	s := m.schedule()

	sidecar := mesos.TaskInfo{TaskID: mesos.ID{Value: "sidecar"}, Command: &mesos.CommandInfo{Value: forever}}
	m.launchGroup(checked(task("main", forever, the(card)), commandCheck("test ! -e sick")), sidecar)
	s.isHealthy("main")
	s.launch(task("rival", "true", the(card)))
	s.ends("rival", mesos.TaskDropped, api.CauseDeviceUnavailable)
	must(t, os.WriteFile(s.file("main", "sick"), nil, 0o644))
	s.diesUnhealthy("main", "status 1")
	s.ends("sidecar", mesos.TaskKilled, api.CauseGroupFailed)

	s.launch(task("huge", strings.Repeat("?", mesos.MaxFrameSize)))
	s.ends("huge", mesos.TaskError, api.CauseInvalidSpec, "too large")
	boundless := withResources(task("boundless", "true"), 0.1, 32)
	boundless.Limits = map[string]mesos.Scalar{"cpus": {Value: math.Inf(1)}}
	s.finish(boundless)

	must(t, m.call(wire.Call{Type: wire.CallMessage, Message: &wire.Message{AgentID: <-m.agentID, ExecutorID: m.executor().ExecutorID, Data: []byte(api.ResyncMessage)}}))
	s.until("there is a second full report", func(h *testbed.Heard) bool {
		return slices.ContainsFunc(h.Reports[1:], func(r api.Report) bool { return r.Full })
	})
}

func TestMesosDrain(t *testing.T) {
	m := newRealMesos(t)
	m.configure("idle_timeout: 1h")
	s := m.schedule()
	s.run(task("job", forever))
	must(t, operate(m.master, fmt.Sprintf(`{"type":"DRAIN_AGENT","drain_agent":{"agent_id":{"value":%q}}}`, (<-m.agentID).Value)))
	wantEqual(t, "the reason", s.ends("job", mesos.TaskKilled, api.CauseKilled).Reason, mesos.ReasonAgentDraining)
	s.exitsCleanly()
}

func TestMesosClearsUpAfterAKilledExecutor(t *testing.T) {
	m := newRealMesos(t)
	card := m.plug(1)
	s := m.schedule()
	s.replacesAKilledExecutor(card)
}

// replacesAKilledExecutor has a task kill its executor, and the next use its card.
func (s *scheduler) replacesAKilledExecutor(card testbed.Card) {
	t := s.t
	t.Helper()
	// The task waits to be told, or it could cut off the update that says it runs.
	s.run(task("job", `exec 3<"$HOTBAY_DEVICE_NODES"; until test -e go; do sleep 0.01; done; kill -KILL $PPID; `+forever, the(card)))
	must(t, os.WriteFile(s.file("job", "go"), nil, 0o644))
	s.exits()
	s.over("capacity")
	s.finishesOnANewExecutor("heir", card)
}

// finishesOnANewExecutor launches again and again, since the agent drops launches until
// the dead executor's updates are acknowledged.
func (s *scheduler) finishesOnANewExecutor(name string, card testbed.Card) {
	t := s.t
	t.Helper()
	var last mesos.TaskStatus
	tries := 0
	eventually(t, "the agent starts another executor", func() bool {
		tries++
		id := fmt.Sprint(name, tries)
		s.launch(task(id, "true", the(card)))
		s.over(id)
		s.heard(func(h *testbed.Heard) { last = h.Last(id) })
		return last.State != mesos.TaskDropped || last.Reason != mesos.ReasonExecutorTerminated
	})
	wantEqual(t, "the state of the card's next task, with "+last.Message, last.State, mesos.TaskFinished)
}

func TestMesosDeviceIsolatorIsNamed(t *testing.T) {
	m := newRealMesos(t)
	allowed, denied := m.plug(1), m.plug(2)
	m.set("isolation", "cgroups/cpu,cgroups/mem,cgroups/devices")
	m.set("allowed_devices", fmt.Sprintf(`{"allowed_devices":[{"device":{"path":%q},"access":{"read":true,"write":true}}]}`, allowed.Node))
	s := m.schedule()
	s.finish(task("allowed", `exec 3<>"$HOTBAY_DEVICE_NODES"`, the(allowed)))
	s.launch(task("denied", "true", the(denied)))
	s.ends("denied", mesos.TaskFailed, api.CauseHostFault, "--allowed_devices")
}

func TestMesosTakesTheFlagsThatDiscoverPrints(t *testing.T) {
	m := newRealMesos(t)
	m.plugins("exec: " + m.script("p", "echo 'cpus:7;disk:100;watts:1.5;ports:[1-2,5-6];rack:r1'"))
	flags, _ := output(t, m.hotbay("discover", "--agent-flags"), 0)
	for flag := range strings.FieldsSeq(strings.ReplaceAll(flags, "'", "")) {
		name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		m.set(name, value)
	}
	job := withResources(task("job", "true"), 6, 32)
	job.Resources = append(job.Resources, mesos.ScalarResource("watts", 1.5),
		mesos.Resource{Name: "ports", Type: mesos.TypeRanges, Ranges: &mesos.Ranges{Range: []mesos.Range{{Begin: 5, End: 6}}}})
	m.schedule().finish(job)
}

func TestMesosTokenAndDomainSocket(t *testing.T) {
	m := newRealMesos(t)
	must(t, os.WriteFile(m.path("key"), []byte("a key for signing tokens"), 0o600))
	must(t, os.WriteFile(m.path("credentials"), []byte(`{"credentials":[{"principal":"operator","secret":"unused"}]}`), 0o600))
	m.set("http_credentials", m.path("credentials"))
	m.set("authenticate_http_executors", "true")
	m.set("jwt_secret_key", m.path("key"))
	m.set("http_executor_domain_sockets", "true")
	m.set("domain_socket_location", m.path("agent.sock"))
	executorEnv := m.schedule().executorEnvironment()
	wantIn(t, executorEnv, "MESOS_DOMAIN_SOCKET=", "MESOS_EXECUTOR_AUTHENTICATION_TOKEN=")
}

func TestMesosTLS(t *testing.T) {
	m := newRealMesos(t)
	cert, key := certify(t, m.path("tls"))
	m.env = []string{"LIBPROCESS_SSL_ENABLED=true", "LIBPROCESS_SSL_SUPPORT_DOWNGRADE=true", "LIBPROCESS_SSL_CERT_FILE=" + cert, "LIBPROCESS_SSL_KEY_FILE=" + key}
	m.set("executor_environment_variables", fmt.Sprintf(
		`{"LIBPROCESS_SSL_ENABLED":"true","LIBPROCESS_SSL_VERIFY_SERVER_CERT":"true","LIBPROCESS_SSL_CA_FILE":%q}`, cert))
	wantIn(t, m.schedule().executorEnvironment(), "LIBPROCESS_SSL_ENABLED=true")
}

// executorEnvironment runs a task to find its parent.
func (s *scheduler) executorEnvironment() string {
	s.t.Helper()
	pid := strings.TrimSpace(s.finish(task("child", "echo $PPID")))
	return readFile("/proc/" + pid + "/environ")
}
