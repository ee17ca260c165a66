package api_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
)

var sofar = api.Inventory{
	Devices:    []api.Item{{ID: "c", Class: "card"}, {ID: "a", Class: "fpga", Nodes: []string{"/dev/a"}}, {ID: "old", Class: "fpga"}},
	Resources:  map[string]api.Amount{"cpus": {Value: 8}, "mem": {Value: 1024}},
	Attributes: map[string]string{"rack": "r1"},
}

func TestParseInventory(t *testing.T) {
	const unchanged = "card:c[] fpga:a[/dev/a] fpga:old[] map[cpus:8 mem:1024] map[rack:r1]"
	echo, _ := json.Marshal(sofar.Clone())
	for output, want := range map[string]string{
		string(echo):                unchanged,
		"\ufeff{\"version\":1}\r\n": unchanged,
		"rack:10.0.0.1":             "card:c[] fpga:a[/dev/a] fpga:old[] map[cpus:8 mem:1024] map[rack:10.0.0.1]",
		"fpga:{a,b};cpus:7":         "card:c[] fpga:a[/dev/a] fpga:b[] map[cpus:7 mem:1024] map[rack:r1]",
		"fpga: {}\r\n\r\nrack: r2;\nports:[1-2, 5-6]\nwatts:.5\n":             "card:c[] map[cpus:8 mem:1024 ports:[1-2,5-6] watts:0.5] map[rack:r2]",
		`{"version":1,"devices":[],"resources":{"cpus":1.5,"ports":"[1-2]"}}`: "map[cpus:1.5 ports:[1-2]] map[rack:r1]",
	} {
		inv, err := api.ParseInventory([]byte(output), sofar)
		var got string
		for _, d := range inv.Devices {
			got += fmt.Sprintf("%s:%s%v ", d.Class, d.ID, d.Nodes)
		}
		if got += fmt.Sprint(inv.Resources, inv.Attributes); err != nil || got != want {
			t.Errorf("%q: %v\n got %s\nwant %s", output, err, got, want)
		}
	}
}

func TestParseInventoryNamesTheFault(t *testing.T) {
	device := func(fields string) string { return `{"version":1,"devices":[{"id":"a","class":"c",` + fields + `}]}` }
	for output, want := range map[string]string{
		"cpus:seven":        `cpus: "seven" is neither a number`,
		"cpus:-1":           "neither a number",
		"watts:1,5":         "neither a number",
		"ports:[9-1]":       "neither a number",
		"fpga:{a,b":         "neither a number",
		"fpga:{a b}":        `id: "a b" is not an id`,
		"cpus:1;cpus:2":     "cpus: given twice",
		"cpus(lab):2":       "cannot reserve resources for a role",
		"Segfault":          "neither JSON nor name:value",
		`[{"name":"cpus"}]`: "expected a JSON object",

		`{"version":1,"resources":{"cpus":-1}}`:   "resources.cpus: ",
		`{"version":1,"attributes":{"a:b":"c"}}`:  `"a:b" cannot name an attribute`,
		device(`"sick":"x"`):                      "devices[0].sick: unknown field",
		device(`"state":"free"`):                  "devices[0].state: unknown field",
		device(`"nodes":["dev/a"]`):               `devices[0].nodes: "dev/a" is not an absolute path`,
		device(`"attributes":{"memory":40}`):      "devices[0].attributes.memory: expected a string",
		device(`"topology":{"links":{"b":1001}}`): "topology.links.b: 1001 is not from 0 to 1000",
		device(`"env":{"HOTBAY_DEVICES":""}`):     "the executor sets this variable",
	} {
		if _, err := api.ParseInventory([]byte(output), sofar); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", output, err, want)
		}
	}
}
