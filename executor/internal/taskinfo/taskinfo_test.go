package taskinfo

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/mesos"
)

const (
	trueSpec  = `{"version":1,"command":["true"]}`
	imageSpec = `{"version":1,"image":"a"}`
)

// planOf reads fields of a TaskInfo as an agent sends them, on a host that
// cannot limit memory.
func planOf(t *testing.T, spec, fields string) (Plan, error) {
	t.Helper()
	info := mesos.TaskInfo{TaskID: mesos.ID{Value: "job"}, Data: []byte(spec)}
	if err := json.Unmarshal([]byte("{"+fields+"}"), &info); err != nil {
		t.Fatal(err)
	}
	return Read(info, cgroup.Enforcement{Devices: true, CPU: true})
}

func TestWhatCannotBeDoneIsRefused(t *testing.T) {
	const unsupported, bad = api.CauseUnsupported, api.CauseInvalidSpec
	for _, c := range []struct {
		spec, fields string
		cause        api.Cause
		mention      string
	}{
		{trueSpec, `"container":{"type":"MESOS","volumes":[{}]}`, unsupported, "container"},
		{imageSpec, ``, unsupported, "containers.runtime"},
		{trueSpec, `"container":{"type":"DOCKER","docker":{"image":"a","privileged":true}}`, unsupported, "container.docker.privileged"},
		{trueSpec, `"container":{"type":"DOCKER","docker":{"image":"a","network":"BRIDGE"}}`, unsupported, "container.docker.network"},
		{trueSpec, `"container":{"type":"DOCKER","docker":{"image":"a","network":{}}}`, unsupported, "container.docker.network"},
		{trueSpec, `"container":{"type":"DOCKER","docker":{"image":"a","parameters":[{}]}}`, unsupported, "container.docker.parameters"},
		{trueSpec, `"container":{"type":"MESOS","docker":{"image":"a"}}`, unsupported, "container.docker.image"},
		{trueSpec, `"container":{"type":"MESOS","mesos":{"image":{"type":"APPC"}}}`, unsupported, "container.mesos.image.type"},
		{trueSpec, `"container":{"type":"DOCKER"}`, unsupported, "container.docker.image is missing"},
		{trueSpec, `"container":{"type":[]}`, unsupported, "container.type"},
		{trueSpec, `"container":{"type":"DOCKER","docker":{"image":"--privileged"}}`, bad, "is not a name"},
		{imageSpec, `"container":{"type":"DOCKER","docker":{"image":"b"}}`, bad, "also names the image b"},
		{api.CapacitySpec, `"container":{"type":"DOCKER","docker":{"image":"a"}}`, bad, "the capacity task runs no process"},
		{trueSpec, `"check":{"type":"TCP"}`, unsupported, "check"},
		{trueSpec, `"resources":[{"name":"gpus","scalar":{"value":1}}]`, unsupported, "gpus"},
		{trueSpec, `"resources":[{"name":"disk","disk":{"persistence":{"id":"v"}}}]`, unsupported, "volumes"},
		{trueSpec, `"limits":{"mem":{"value":64}}`, unsupported, `cannot limit "mem" to 64`},
		{"", `"command":{"value":"true","uris":[{"value":"x"}]}`, unsupported, "command.uris"},
		{"", `"command":{"value":"true","environment":{"variables":[{"name":"A","secret":{}}]}}`, unsupported, "secrets"},
		{trueSpec, `"health_check":{"type":"COMMAND","command":{"value":"true","user":"root"}}`, unsupported, "health_check.command.user"},
		{trueSpec, `"health_check":{"type":"GRPC"}`, bad, "health_check.type"},
		{trueSpec, `"health_check":{"type":"COMMAND"}`, bad, "health_check.command.value: missing"},
		{trueSpec, `"health_check":{"type":"TCP","tcp":{"port":70000}}`, bad, "health_check.tcp.port"},
		{trueSpec, `"health_check":{"type":"HTTP","http":{"port":80,"path":"@elsewhere/"}}`, bad, "health_check.http.path"},
		{trueSpec, `"health_check":{"type":"TCP","tcp":{"port":80},"delay_seconds":-1}`, bad, "delay_seconds"},
		{trueSpec, `"command":{"value":"true"}`, bad, "in both"},
		{`{"version":1,"user":"a"}`, `"command":{"value":"true","user":"b"}`, bad, "different users"},
		{api.CapacitySpec, `"health_check":{"type":"TCP"}`, bad, "the capacity task runs no process"},
		{trueSpec, `"task_id":{"value":"../x"}`, bad, "cannot name a folder"},
	} {
		_, err := planOf(t, c.spec, c.fields)
		if err == nil {
			t.Errorf("%s was accepted", c.fields)
		} else if got := runner.ResultOf(err); got.State != runner.Invalid || got.Cause != c.cause || !strings.Contains(got.Message, c.mention) {
			t.Errorf("%s: got %s, %s, %q; want %s, %q", c.fields, got.State, got.Cause, got.Message, c.cause, c.mention)
		}
	}
}

func TestAGroupsCommandCombinesWithItsSpec(t *testing.T) {
	p, err := planOf(t, `{"version":1,"env":{"B":"spec"},"devices":[{"class":"card"}]}`, `"container":{"type":"MESOS"},
		"kill_policy":{"grace_period":{"nanoseconds":5000000000}},
		"command":{"shell":false,"value":"/bin/echo","arguments":["name","hi"],"user":"alice",
			"environment":{"variables":[{"name":"A","value":"command"},{"name":"B","value":"command"}]}}`)
	if err != nil {
		t.Fatal(err)
	}
	execution := runner.Execution{Task: &runner.Task{Spec: p.Spec}, Env: map[string]string{"A": "base", "C": "base"}}
	got := execution.CommandFor(p.Command)
	if got.Path != "/bin/echo" || !slices.Equal(got.Args, []string{"name", "hi"}) || !slices.Equal(got.Env, []string{"A=command", "B=spec", "C=base"}) ||
		p.User != "alice" || len(p.Want.Requests) != 1 || p.Grace != 5*time.Second {
		t.Errorf("got %+v from %+v", got, p)
	}
}

func TestATaskThatAsksForNoMemoryCannotTakeThatOfOthers(t *testing.T) {
	if p, err := planOf(t, trueSpec, `"resources":[{"name":"cpus","scalar":{"value":1}}]`); err != nil || p.Limits.Memory != 32<<20 {
		t.Errorf("got %+v, %v", p.Limits, err)
	}
}

func TestLimitsComeFromAllOfATasksResources(t *testing.T) {
	resources := `"resources":[{"name":"cpus","scalar":{"value":0.1},"role":"lab"},{"name":"cpus","scalar":{"value":0.2}},{"name":"mem","scalar":{"value":1.5}}]`
	for limits, want := range map[string]cgroup.Limits{
		`{}`: {CPUShare: 0.3, CPUs: 0.3, Memory: 3 << 19},
		`{"cpus":{"value":2},"mem":{"value":"Infinity"}}`: {CPUShare: 0.3, CPUs: 2},
	} {
		if p, err := planOf(t, trueSpec, resources+`,"limits":`+limits); err != nil || p.Limits != want {
			t.Errorf("%s: got %+v and %v, want %+v", limits, p.Limits, err, want)
		}
	}
}

func TestEachWayToNameAnImage(t *testing.T) {
	for fields, spec := range map[string]string{
		``: imageSpec,
		`"container":{"type":"DOCKER","volumes":[],"docker":{"image":"a","network":"HOST","privileged":false,"parameters":[]}}`:        trueSpec,
		`"container":{"type":"MESOS","mesos":{"image":{"type":"DOCKER","cached":true,"docker":{"name":"a"}}}}`:                         "",
		`"executor":{"command":{"value":"chmod ug+rx 'e' && exec 'e' true"}},"labels":{"labels":[{"key":"hotbay.image","value":"a"}]}`: "",
	} {
		info := mesos.TaskInfo{TaskID: mesos.ID{Value: "job"}, Data: []byte(spec)}
		if err := json.Unmarshal([]byte("{"+fields+"}"), &info); err != nil {
			t.Fatal(err)
		}
		if p, err := Read(info, cgroup.Enforcement{Images: true}); err != nil || p.Image != "a" {
			t.Errorf("%s: got %q and %v", fields, p.Image, err)
		}
	}
}
