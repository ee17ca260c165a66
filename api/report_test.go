package api_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/hotbay/hotbay/api"
)

func drawReport(t *rapid.T, generation uint64) api.Report {
	r := api.Report{Version: 1, Epoch: "e", Generation: generation, Full: true, Devices: []api.Device{}, Problems: []api.Problem{}}
	word := rapid.SampledFrom([]string{"x", "y"})
	for _, id := range []string{"a", "b", "c"} {
		if rapid.Bool().Draw(t, "present") {
			r.Devices = append(r.Devices, api.Device{
				ID: id, Class: word.Draw(t, "class"), State: api.State(word.Draw(t, "state")), Reason: word.Draw(t, "reason"),
				Nodes: []string{word.Draw(t, "node")}, Attributes: map[string]string{"k": word.Draw(t, "attribute")},
				Shares: rapid.IntRange(1, 2).Draw(t, "shares"), Holders: []api.Holder{{Task: word.Draw(t, "holder")}},
				Topology: api.Topology{NUMANode: new(rapid.IntRange(0, 1).Draw(t, "numa")), Group: word.Draw(t, "group"), Links: map[string]int{word.Draw(t, "link"): 1}},
			})
		}
	}
	r.Resources, r.Attributes = map[string]api.Amount{}, map[string]string{}
	if rapid.Bool().Draw(t, "described") {
		r.Resources["cpus"], r.Attributes["rack"] = api.Amount{Value: float64(rapid.IntRange(1, 2).Draw(t, "cpus"))}, word.Draw(t, "rack")
	}
	if rapid.Bool().Draw(t, "troubled") {
		r.Problems = []api.Problem{{Source: word.Draw(t, "problem")}}
	}
	return r
}

func TestDifferencesSurviveTheWireAndAddUp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		before, after := drawReport(t, 1), drawReport(t, 2)
		diff, changed := before.Diff(after)
		if same := reflect.DeepEqual(before.Devices, after.Devices) && reflect.DeepEqual(before.Problems, after.Problems) &&
			reflect.DeepEqual(before.Resources, after.Resources) && reflect.DeepEqual(before.Attributes, after.Attributes); changed == same {
			t.Fatalf("changed is %t", changed)
		}
		wire, _ := json.Marshal(diff)
		received, err := api.ParseReport(wire)
		if err != nil {
			t.Fatal(err)
		}
		got, err := before.Apply(received)
		if diff := cmp.Diff(after, got); err != nil || diff != "" {
			t.Fatalf("%v\n%s", err, diff)
		}
	})
}

func TestApplyNoticesGapsAndSkipsRepeats(t *testing.T) {
	known := api.Report{Epoch: "e", Generation: 5, Full: true}
	for name, c := range map[string]struct {
		from, next api.Report
		generation uint64
		err        error
	}{
		"next":               {known, api.Report{Epoch: "e", Generation: 6}, 6, nil},
		"repeat":             {known, api.Report{Epoch: "e", Generation: 5}, 5, nil},
		"overtaken full":     {known, api.Report{Epoch: "e", Generation: 2, Full: true}, 5, nil},
		"gap":                {known, api.Report{Epoch: "e", Generation: 7}, 5, api.ErrGap},
		"new epoch":          {known, api.Report{Epoch: "f", Generation: 6}, 5, api.ErrGap},
		"new epoch and full": {known, api.Report{Epoch: "f", Generation: 1, Full: true}, 1, nil},
		"after a failover":   {api.Report{}, api.Report{Generation: 1}, 0, api.ErrGap},
	} {
		if got, err := c.from.Apply(c.next); got.Generation != c.generation || !errors.Is(err, c.err) {
			t.Errorf("%s: got generation %d and %v, want %d and %v", name, got.Generation, err, c.generation, c.err)
		}
	}
}

func TestParseReportIgnoresWhatItDoesNotKnow(t *testing.T) {
	got, err := api.ParseReport([]byte(`{"version":1,"later":{},"devices":[{"id":"a","state":"cordoned","later":1}]}`))
	if err != nil || got.Devices[0].State != "cordoned" {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := api.ParseReport([]byte(`{"version":2}`)); err == nil {
		t.Error("version 2 was accepted")
	}
}

func TestMatchSaysWhyNot(t *testing.T) {
	devices := []api.Device{
		{ID: "a", Class: "card", State: api.Free},
		{ID: "b", Class: "card", State: "cordoned", Reason: "for repair"},
		{ID: "d", Class: "dongle", State: api.Free},
	}
	named := func(id string) api.Request { return api.Request{Class: "card", IDs: []string{id}} }
	for want, requests := range map[string][]api.Request{
		"2 of class card wanted, 1 free; b: it is cordoned (for repair)": {{Class: "card", Count: new(2)}},
		"but not for all together":                                       {{Class: "card"}, named("a")},
		": b: it is cordoned":                                            {named("b")},
		"no card with the id d is plugged in":                            {named("d")},
		"enough for each request":                                        {named("a"), named("a")},
	} {
		if picks, err := api.Match(devices, requests); picks != nil || !errors.Is(err, api.ErrUnavailable) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v and %v, want %q", picks, err, want)
		}
	}
}
