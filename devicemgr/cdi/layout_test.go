package cdi

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/hotbay/hotbay/api"
)

// Each line is a device's name, its own nodes, its shared ones, and what it is an alias of.
// The spec lists them all under the device.
var layouts = map[string][]string{
	"a control node under each device": {"a: a | ctl |", "b: b | ctl |"},
	"two names":                        {"a: x | |", "b: x | | a"},
	"overlapping pairs":                {"ab: a b | |", "bc: b c | |", "d: d | |"},
	"only a control node":              {"a: kfd | |"},
	"a part and a larger device":       {"a: x | |", "b: x y | |"},
	"amd-ctk": {
		"0: card0 renderD128 | kfd |", "1: card1 renderD129 | kfd |", "all: card0 renderD128 card1 renderD129 | kfd | 0,1",
	},
	"amd-ctk with one GPU": {"0: card0 renderD128 | kfd |", "all: card0 renderD128 | kfd | 0"},
	"nvidia-ctk, by index and UUID": {
		"0: nvidia0 card1 | |", "1: nvidia1 card2 | |", "GPU-a: nvidia0 card1 | | 0", "GPU-b: nvidia1 card2 | | 1", "all: nvidia0 nvidia1 card1 card2 | | 0,1",
	},
	"nvidia-ctk, by type and index, with one GPU": {"all: nvidia0 | | gpu0", "gpu0: nvidia0 | |"},
	"nvidia-ctk, with a whole GPU and two divided ones": {
		"0: nvidia0 | |",
		"1:0: nvidia-cap12 nvidia-cap13 | nvidia1 |",
		"1:1: nvidia-cap22 | nvidia1 nvidia-cap21 |",
		"1:2: nvidia-cap23 | nvidia1 nvidia-cap21 |",
		"2:0: nvidia2 nvidia-cap31 nvidia-cap32 | |",
		"MIG-x: nvidia-cap12 nvidia-cap13 | nvidia1 | 1:0",
		"all: nvidia0 nvidia2 nvidia-cap12 nvidia-cap13 nvidia-cap22 nvidia-cap23 nvidia-cap31 nvidia-cap32 | nvidia1 nvidia-cap21 | 0,1:0,1:1,1:2,2:0",
	},
}

func TestSharedNodesAliasesAndAggregatesAreToldApart(t *testing.T) {
	for name, want := range layouts {
		var items []api.Item
		for _, line := range want {
			id, rest, _ := strings.Cut(line, ": ")
			fields := strings.Split(rest, "|")
			items = append(items, api.Item{ID: id, Nodes: strings.Fields(fields[1] + fields[0]), Attributes: map[string]string{nameAttribute: "v/gpu=" + id}})
		}
		sortOut(items)
		var got []string
		for _, item := range items {
			line := fmt.Sprint(item.ID, ": ", strings.Join(item.Nodes, " "), " | ", strings.Join(item.SharedNodes, " "), " | ", item.Attributes[api.AliasAttribute])
			got = append(got, strings.Join(strings.Fields(line), " "))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
