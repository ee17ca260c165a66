package mesos_test

import (
	"encoding/json"
	"testing"

	"github.com/hotbay/hotbay/mesos"
)

func resources(t *testing.T, text string) (list []mesos.Resource) {
	t.Helper()
	if err := json.Unmarshal([]byte("["+text+"]"), &list); err != nil {
		t.Fatal(err)
	}
	return list
}

func TestSubtract(t *testing.T) {
	const (
		cpus  = `{"name":"cpus","type":"SCALAR","scalar":`
		ports = `{"name":"ports","type":"RANGES","ranges":{"range":`
		cards = `{"name":"cards","type":"SET","set":{"item":`
	)
	for _, c := range []struct {
		from, taken, left string
		ok                bool
	}{
		{cpus + `{"value":0.3}}`, cpus + `{"value":0.1}},` + cpus + `{"value":0.2}}`, ``, true},
		{cpus + `{"value":1},"role":"*"}`, cpus + `{"value":0.9994}}`, cpus + `{"value":0.001},"role":"*"}`, true},
		{cpus + `{"value":1}}`, cpus + `{"value":1.001}}`, ``, false},
		{cpus + `{"value":1},"role":"lab"}`, cpus + `{"value":1}}`, cpus + `{"value":1},"role":"lab"}`, false},
		{cpus + `{"value":1},"revocable":{}}`, cpus + `{"value":1}}`, cpus + `{"value":1},"revocable":{}}`, false},
		{ports + `[{"begin":4,"end":9},{"begin":0,"end":3}]}}`, ports + `[{"begin":0,"end":0},{"begin":3,"end":4}]}}`, ports + `[{"begin":1,"end":2},{"begin":5,"end":9}]}}`, true},
		{ports + `[{"begin":1,"end":2}]}}`, ports + `[{"begin":2,"end":3}]}}`, ports + `[{"begin":1,"end":1}]}}`, false},
		{cards + `["b","a"]}}`, cards + `["b"]}}`, cards + `["a"]}}`, true},
		{cards + `["a"]}}`, cards + `["c"]}}`, cards + `["a"]}}`, false},
	} {
		left, ok := mesos.Subtract(resources(t, c.from), resources(t, c.taken))
		if got, _ := json.Marshal(append([]mesos.Resource{}, left...)); ok != c.ok || string(got) != "["+c.left+"]" {
			t.Errorf("%s less %s:\ngot %s, %t", c.from, c.taken, got, ok)
		}
	}
}

func TestAResourceIsHandedBackAsItCame(t *testing.T) {
	const text = `{"name":"cpus","type":"SCALAR","scalar":{"value":1},` +
		`"reservations":[{"type":"STATIC","role":"lab"},{"type":"DYNAMIC","role":"lab/a","principal":"","labels":{"labels":[{"key":"k","value":"v"}]}}],` +
		`"allocation_info":{"role":"lab/a"},"provider_id":{"value":"p"},"revocable":{},"shared":{},"disk":{"source":{"type":"PATH"}}},` +
		`{"name":"mem","type":"SCALAR","scalar":{"value":1},"role":"lab","reservation":{}}`
	if got, _ := json.Marshal(mesos.Add(resources(t, text))); string(got) != "["+text+"]" {
		t.Errorf("got %s", got)
	}
}
