package api_test

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/hotbay/hotbay/api"
)

// fuzzDocument checks that what a parser accepts means the same once Hotbay has
// written it, as it does on the way to an executor or to the next plug-in.
func fuzzDocument[T any](f *testing.F, parse func([]byte) (T, error), seeds ...string) {
	f.Helper()
	for _, seed := range seeds {
		if _, err := parse([]byte(seed)); err != nil {
			f.Fatal(err)
		}
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := parse(data)
		if err != nil {
			return
		}
		written, err := json.Marshal(first)
		if err != nil {
			t.Fatal(err)
		}
		if again, err := asJSON(parse)(string(written)); err != nil || again != string(written) {
			t.Errorf("%s became %s, %v", written, again, err)
		}
	})
}

func FuzzSpec(f *testing.F) {
	fuzzDocument(f, api.ParseSpec, api.CapacitySpec,
		`{"version":1,"command":["a"],"env":{"A":"b"},"time_limit":"2secs","devices":[{"class":"c","count":1,"ids":["a"],"where":["a in (b, c)"],"prefer":["m>=4GiB"]}]}`,
		`{"version":1,"slurm":{"partition":"p","gres":["gpu:a100:1"],"time":"1h"}}`)
}

func FuzzMessage(f *testing.F) {
	fuzzDocument(f, api.ParseMessage, api.ResyncMessage,
		`{"version":1,"type":"reclaim","demand":{"id":"d","owner":{"user":"u"},"cpus":1.5,"devices":[{"class":"c"}]}}`)
}

func FuzzInventory(f *testing.F) {
	fuzzDocument(f, func(data []byte) (api.Inventory, error) {
		inv, err := parseInventory(data)
		return inv.Clone(), err
	}, "fpga:{a,b};cpus:7.5;ports:[1-2,5-6]\r\nrack:r1", "\xff\xfea\x00:\x001\x00",
		`{"version":1,"resources":{"cpus":1e2},"devices":[{"id":"a","class":"c","nodes":["/a"],"topology":{"numa_node":0,"links":{"b":1}}}]}`)
}

func FuzzPreparation(f *testing.F) {
	fuzzDocument(f, func(data []byte) (api.Preparation, error) {
		p, err := api.ParsePreparation(data)
		p.Version = api.Version
		return p, err
	}, "", `{"version":1,"env":{"A":"b"},"nodes":["/dev/a"]}`)
}

func FuzzReport(f *testing.F) {
	fuzzDocument(f, api.ParseReport,
		`{"version":1,"epoch":"e","generation":1,"full":true,"devices":[{"id":"a","state":"free"}],"resources":{"ports":"[1-2]","cpus":0.5}}`)
}

// A request in the short form must pick the same devices once it is in a spec.
func FuzzRequest(f *testing.F) {
	for _, seed := range []string{"gpu:2,memory>=40GiB,prefer:id~*[0-9],same:numa,wait:2secs", "gpu,group in (a, b),id!=g1", "gpu,memory==16 GiB"} {
		f.Add(seed)
	}
	devices := []api.Device{gpu("g0", "40GiB", 0, "a"), gpu("g1", "40GiB", 0, "b"), gpu("g2", "16GiB", 1, "")}
	f.Fuzz(func(t *testing.T, text string) {
		r, err := api.ParseRequest(text)
		if err != nil {
			return
		}
		written, _ := json.Marshal(api.Spec{Version: api.Version, Devices: []api.Request{r}})
		spec, err := api.ParseSpec(written)
		if err != nil {
			t.Fatalf("%s: %v", written, err)
		}
		want, _ := api.Match(devices, []api.Request{r})
		got, _ := api.Match(devices, spec.Devices)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", written, diff)
		}
	})
}
