package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

// marathonTask has the fields that the TaskBuilder of Marathon 1.11 sets for an
// app with an executor, a COMMAND health check and a port.
const marathonTask = `{
 "name":"meter.lab","task_id":{"value":"lab_meter.instance-N._app.1"},
 "resources":[{"name":"cpus","type":"SCALAR","scalar":{"value":0.5},"role":"*"},{"name":"mem","type":"SCALAR","scalar":{"value":256},"role":"*"}],
 "discovery":{"visibility":"FRAMEWORK","name":"meter.lab","ports":{"ports":[{"number":31000,"name":"default","protocol":"tcp"}]}},
 "executor":{"executor_id":{"value":"marathon-lab_meter.instance-N._app.1"},"command":{"user":"root","environment":{"variables":[
  {"name":"MARATHON_APP_ID","value":"/lab/meter"},{"name":"MARATHON_APP_VERSION","value":"2021-07-27T12:00:00.000Z"},
  {"name":"MESOS_TASK_ID","value":"lab_meter.instance-N._app.1"},{"name":"MARATHON_APP_LABELS","value":"HOTBAY_DEVICES HOTBAY_WAIT"},
  {"name":"MARATHON_APP_LABEL_HOTBAY_DEVICES","value":"card"},{"name":"HOST","value":"localhost"},{"name":"PORT0","value":"31000"},
  {"name":"RATE","value":"9600"},{"name":"GORACE","value":"atexit_sleep_ms=0"}]}}},
 "kill_policy":{"grace_period":{"nanoseconds":1000000000}},
 "health_check":{"type":"COMMAND","delay_seconds":0,"interval_seconds":0.05,"timeout_seconds":20,"consecutive_failures":3,
  "grace_period_seconds":300,"command":{"value":"test $RATE = 9600 -a ! -e sick"}}}`

// marathonApp is one instance of an app. Its labels are KEY=VALUE.
func (h *host) marathonApp(instance, cmd string, labels ...string) (task mesos.TaskInfo, id string) {
	h.t.Helper()
	must(h.t, json.Unmarshal([]byte(strings.ReplaceAll(marathonTask, "instance-N", "instance-"+instance)), &task))
	command := task.Executor.Command
	command.Value = fmt.Sprintf("chmod ug+rx '%[1]s' && exec '%[1]s' %s", program("hotbay-executor"), cmd)
	command.Environment.Variables = append(command.Environment.Variables, mesos.Variable{Name: "HOTBAY_CONFIG", Value: h.path("config.yaml")})
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		task.Labels.Labels = append(task.Labels.Labels, mesos.Label{Key: key, Value: value})
	}
	return task, task.TaskID.Value
}

// startMarathonTask does as Marathon and Mesos would: each task has an executor
// of its own. It finds a file that the agent has fetched.
func (h *host) startMarathonTask(task mesos.TaskInfo, old bool) *agent {
	h.t.Helper()
	a := h.startBare(func(o *fakeagent.Options) {
		o.ExecutorID, o.Mesos13 = task.Executor.ExecutorID.Value, old
		o.Command = h.container.command("sh", "-c", "mkdir app && echo fetched >app/file && "+task.Executor.Command.Value)
		for _, v := range task.Executor.Command.Environment.Variables {
			o.Env = append(o.Env, v.Name+"="+v.Value)
		}
	})
	a.launch(task)
	return a
}

const meter = `sh -c 'exec 3<$HOTBAY_DEVICE_NODES; echo $HOTBAY_DEVICES $PORT0 $RATE $(cat app/file)' && sleep 600`

func TestAMarathonAppKeepsItsCard(t *testing.T) {
	for name, old := range map[string]bool{"latest": false, "1.3": true} {
		t.Run(name, func(t *testing.T) {
			h := inBest(t)
			h.configure("idle_timeout: 1h")
			card := h.plug(1)
			task, id := h.marathonApp("1", meter, "hotbay.devices=card", "team=lab")
			if old {
				task.Data = []byte(`{"id":"/lab/meter","cmd":"...","version":"2015-07-27T12:00:00.000Z"}`)
			}
			a := h.startMarathonTask(task, old)
			a.isHealthy(id)
			a.prints(id, card.ID+" 31000 9600 fetched\n")
			h.pull(card)
			a.ends(id, mesos.TaskFailed, api.CauseDeviceRemoved)
			a.exitsCleanly()

			// Marathon starts the next instance whether there is a card or not.
			task, id = h.marathonApp("2", meter, "hotbay.devices=card", "hotbay.wait=true")
			a = h.startMarathonTask(task, old)
			wantIn(t, a.await(id, mesos.TaskStarting).Message, "waiting", "class card")
			card = h.plug(2)
			a.isHealthy(id)
			a.prints(id, card.ID)
			must(t, os.WriteFile(a.file(id, "sick"), nil, 0o644))
			a.diesUnhealthy(id, "status 1")
			a.exitsCleanly()
		})
	}
}

func TestAMarathonAppThatCannotRun(t *testing.T) {
	h := inBest(t)
	for i, c := range []struct {
		cmd, labels string
		state       mesos.TaskState
		cause       api.Cause
		mention     string
	}{
		{"true", "hotbay.devices=card", mesos.TaskDropped, api.CauseDeviceUnavailable, "0 free"},
		{"true", "hotbay.devices=card;card hotbay.wait=10ms", mesos.TaskDropped, api.CauseDeviceUnavailable, "waited for 10ms"},
		{"true", "hotbay.device=card", mesos.TaskError, api.CauseInvalidSpec, `"hotbay.device": unknown`},
		{"true", "hotbay.devices=card:x", mesos.TaskError, api.CauseInvalidSpec, "not a whole number"},
		{"true", "hotbay.wait=60", mesos.TaskError, api.CauseInvalidSpec, "a duration such as"},
		{"true", "hotbay.user=no-such-user", mesos.TaskError, api.CauseUnknownUser, "no-such-user"},
		{"", "", mesos.TaskError, api.CauseInvalidSpec, "no cmd"},
	} {
		task, id := h.marathonApp(fmt.Sprint(i), c.cmd, strings.Fields(c.labels)...)
		a := h.startMarathonTask(task, false)
		a.ends(id, c.state, c.cause, c.mention)
		a.exitsCleanly()
	}
	task, id := h.marathonApp("patient", "true", "hotbay.devices=card", "hotbay.wait=1h")
	a := h.startMarathonTask(task, false)
	a.await(id, mesos.TaskStarting)
	a.kill(id)
	a.exitsCleanly()
}

func TestMesosRunsAMarathonApp(t *testing.T) {
	m := newRealMesos(t)
	m.start()
	s := newScheduler(t, m)
	must(t, os.WriteFile(m.path("file"), []byte("fetched"), 0o600))
	task, id := m.marathonApp("1", strings.ReplaceAll(meter, "app/", ""), "hotbay.devices=card", "hotbay.wait=4m", "hotbay.user=nobody")
	task.Executor.Command.URIs = []mesos.URI{{Value: m.path("file")}}
	task.Executor.Resources = []mesos.Resource{mesos.ScalarResource("cpus", 0.1), mesos.ScalarResource("mem", 256)}
	s.launch(task)
	s.await(id, mesos.TaskStarting)
	card := m.plug(1)
	s.isHealthy(id)
	s.prints(id, card.ID+" 31000 9600 fetched\n")
	m.pull(card)
	s.ends(id, mesos.TaskFailed, api.CauseDeviceRemoved)
	s.exitsCleanly()
}
