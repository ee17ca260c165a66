package jobcmd

import (
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/cli/cmdutil"
	"github.com/hotbay/hotbay/internal/jobs"
)

func TestEachRunsOnceOnADeviceWithSeveralNames(t *testing.T) {
	alias := map[string]string{api.AliasAttribute: "true", "kind": "group"}
	cluster := jobs.Cluster{Agents: []jobs.Agent{{ID: "a", Devices: []api.Device{
		{ID: "gpu0", Class: "gpu"}, {ID: "gpu1", Class: "gpu"}, {ID: "all", Class: "gpu", Attributes: alias},
	}}}}
	for text, want := range map[string]string{"gpu": "gpu0 gpu1", "gpu,id=all": "all", "gpu,kind=group": "all"} {
		request, err := cmdutil.ParseRequest(text)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, target := range findTargets(cluster, jobs.Request{Devices: []api.Request{request}}) {
			got = append(got, target.ID)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %v, want %s", text, got, want)
		}
	}
}
