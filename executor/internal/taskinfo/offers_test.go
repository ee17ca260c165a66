package taskinfo

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/mesos"
)

func TestDevicesAmongATasksResources(t *testing.T) {
	const ab, two = `{"name":"card","set":{"item":["b","a"]},"provider_id":{"value":"p"}}`, `{"name":"gpu","scalar":{"value":2},"provider_id":{"value":"p"}}`
	host := api.Report{Resources: map[string]api.Amount{"seats": {Value: 1}, "gpu": {Value: 1}}, Devices: []api.Device{{Class: "gpu"}}}
	for _, c := range []struct{ requests, resources, want string }{
		{"", ab + "," + two, `[{"class":"card","count":2,"ids":["a","b"]},{"class":"gpu","count":2}]`},
		{`{"class":"card","count":2,"replug_wait":"1s"},{"class":"dongle"}`, ab, `[{"class":"card","count":2,"where":["id in (a, b)"],"replug_wait":"1s"},{"class":"dongle"}]`},
		{`{"class":"gpu","count":2,"same":"numa"}`, two, `[{"class":"gpu","count":2,"same":"numa"}]`},
		{"", strings.ReplaceAll(two, "gpu", "unheard-of"), `[{"class":"unheard-of","count":2}]`},
		{"", strings.ReplaceAll(two, "gpu", "seats") + "," + strings.ReplaceAll(two, "gpu", api.GuardResource), "null"},
		{"", `{"name":"card","set":{"item":["a"]}}`, "null"},
		{`{"class":"card"}`, ab, "they have 2 of class card, and the spec asks for 1"},
		{`{"class":"card","ids":["a","c"]}`, ab, "asks for c, which is not among them"},
		{"", strings.ReplaceAll(two, "2", "0.5"), "0.5 is not a number of devices"},
		{`{"class":"card"}`, strings.ReplaceAll(ab, `"b","a"`, `"a,b"`), `"a,b" is not a device id`},
	} {
		var p Plan
		var resources []mesos.Resource
		if json.Unmarshal([]byte("["+c.resources+"]"), &resources) != nil || c.requests != "" && json.Unmarshal([]byte("["+c.requests+"]"), &p.Want.Requests) != nil {
			t.Fatalf("cannot read %+v", c)
		}
		err := p.AddOffered(resources, host)
		got, _ := json.Marshal(p.Want.Requests)
		if err == nil && string(got) != c.want || err != nil && (!strings.Contains(err.Error(), c.want) || runner.ResultOf(err).State != runner.Invalid) {
			t.Errorf("%s and %s: got %s, %v; want %s", c.requests, c.resources, got, err, c.want)
		}
	}
}

func TestAGroupHasAClassOneWayOnly(t *testing.T) {
	var outside Plan
	outside.Want.Requests = []api.Request{{Class: "card"}}
	offered := outside
	offered.Want.Offered = []string{"card"}
	if culprit, err := CheckGroup([]Plan{offered, outside}); culprit != 1 || !strings.Contains(fmt.Sprint(err), "they lack card") {
		t.Errorf("got %v", err)
	} else if _, err := CheckGroup([]Plan{offered, offered, {}}); err != nil {
		t.Error(err)
	}
}
