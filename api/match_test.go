package api_test

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/hotbay/hotbay/api"
)

func request(t *testing.T, text string) api.Request {
	t.Helper()
	r, err := api.ParseRequest(text)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestConstraints(t *testing.T) {
	d := api.Device{ID: "g", Topology: api.Topology{NUMANode: new(0), Group: "ring"}, Attributes: map[string]string{
		"memory": "40960MiB", "model": "A100 PCIe/40", "idVendor": "0403", "cores": "108",
	}}
	for text, want := range map[string]string{
		"memory>=40GiB": "", "memory = 40 GiB": "", "memory>42.9GB": "", "memory<=40960MiB": "", "memory in (16GiB, 40GiB)": "",
		"memory>=40G": "", "memory>42.9gb": "", "memory=40G": "fails", "memory>40G": "fails memory>40GiB", "cores!=1G": "",
		"cores<1000": "", "model~*PCIe*": "", "model!~H*": "", "model==A100 PCIe/40": "", "id=g": "", "numa=0": "", "group!=mesh": "", "idVendor=0403": "",
		"memory>40GiB":     "its memory is 40960MiB, which fails memory>40GiB",
		"memory<0.03TiB":   "fails",
		"memory!=40GiB":    "fails",
		"idVendor=403":     "fails",
		"cores in (1, 10)": "fails",
		"memory>=40":       "only one of them has a unit",
		"model>1":          "it is not a number",
		"colour!=red":      "it has no attribute colour",
	} {
		c, err := api.ParseConstraint(text)
		if err == nil {
			c, err = api.ParseConstraint(c.String())
		}
		if err != nil {
			t.Fatal(err)
		}
		if err := c.Check(d); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestTheShortFormAndJSONAgree(t *testing.T) {
	short := request(t, " gpu:2, memory>=40GiB,arch in (Ampere, Hopper),prefer:model~*H[0-9]00*,same:numa,wait:30s")
	spec, err := api.ParseSpec([]byte(`{"version":1,"devices":[{"class":"gpu","count":2,"where":["memory >= 40GiB","arch in (Ampere,Hopper)"],
		"prefer":["model~*H[0-9]00*"],"same":"numa","replug_wait":"30s"}]}`))
	describe := func(r api.Request) string {
		return fmt.Sprint(r.Class, r.Size(), r.Where, r.Prefer, r.Same, r.ReplugWait)
	}
	if err != nil || describe(short) != describe(spec.Devices[0]) || len(short.Where) != 2 {
		t.Errorf("got %+v and %+v, %v", short, spec, err)
	}
	for text, want := range map[string]string{
		"": "class: missing", "gpu:two": "not a whole number", "gpu:0": "less than 1", "gpu,": "not a constraint", "gpu,memory=>4GiB": "not a constraint",
		"gpu,memory>=40X": "a size such as 40GiB", "gpu,memory>=40.GB": "a size such as", "gpu,model~[": "syntax error", "gpu,a in (b,)": "empty item",
		"gpu,same:a,same:b": "give one attribute", "gpu,wait:5": "not a duration", "memory>=4GiB": "is not a name",
	} {
		if _, err := api.ParseRequest(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func gpu(id, memory string, numa int, group string) api.Device {
	return api.Device{ID: id, Class: "gpu", State: api.Free, Attributes: map[string]string{"memory": memory}, Topology: api.Topology{NUMANode: &numa, Group: group}}
}

func TestMatchChooses(t *testing.T) {
	devices := []api.Device{
		gpu("a", "16GiB", 0, ""), gpu("b", "40GiB", 1, ""), gpu("c", "40GiB", 1, "ring"), gpu("d", "80GiB", 0, "ring"), gpu("e", "40GiB", 1, ""),
	}
	for text, want := range map[string]string{
		"gpu":                                   "[[a]]",
		"gpu:2":                                 "[[c d]]",
		"gpu:2,same:numa":                       "[[a d]]",
		"gpu:2,memory>=40GiB,same:numa":         "[[b c]]",
		"gpu:2,prefer:memory<20GiB":             "[[a d]]",
		"gpu,prefer:numa=1,prefer:id in (d, e)": "[[e]]",
		"gpu,prefer:memory>1TiB":                "[[a]]",
		"gpu:2 + gpu,memory>=80GiB":             "[[b c] [d]]",
		"gpu:2,same:numa,prefer:id=a,prefer:numa=1,prefer:memory=40GiB": "[[a d]]",
		// The best pair for the first would leave the second only one.
		"gpu:2,id in (a, c, d) + gpu:2,id in (b, c, d)": "[[a d] [b c]]",
		"gpu:3,same:group":    "2 free; a: it has no attribute group",
		"gpu:4,same:numa":     "5 of class gpu are free, but no 4 have the same numa",
		"gpu:2,memory>=80GiB": "2 of class gpu wanted, 1 free; a: its memory is 16GiB, which fails memory>=80GiB",
	} {
		var requests []api.Request
		for part := range strings.SplitSeq(text, "+") {
			requests = append(requests, request(t, part))
		}
		if got := fmt.Sprint(api.Match(devices, requests)); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestSharedDevicesAreSpreadOverTasks(t *testing.T) {
	busy, idle := gpu("a", "", 0, ""), gpu("b", "", 0, "")
	busy.Shares, busy.Holders, idle.Shares = 2, []api.Holder{{}}, 2
	one := []api.Request{{Class: "gpu"}}
	for want, tasks := range map[string][][]api.Request{
		"[[b] [a] [b]] <nil>": {one, one, one},
		"[] devices":          {one, one, one, one},
		"[] devices un":       {slices.Concat(one, one, one)},
	} {
		if got := fmt.Sprint(api.Match([]api.Device{busy, idle}, tasks...)); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAGroupIsServedIfOnlySharingMakesThatPossible(t *testing.T) {
	devices := []api.Device{gpu("a", "", 0, "ring"), gpu("b", "", 0, "ring"), gpu("c", "", 1, "")}
	for i := range devices {
		devices[i].Shares = 2
	}
	pair := []api.Request{request(t, "gpu:2")}
	picks, err := api.Match(devices, pair, pair, pair)
	if slices.SortFunc(picks, slices.Compare); fmt.Sprint(picks, err) != "[[a b] [a c] [b c]] <nil>" {
		t.Error(picks, err)
	}
}

func TestTheBestConnectedSetWinsInAnyOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		devices := make([]api.Device, rapid.IntRange(1, 9).Draw(t, "devices"))
		for i := range devices {
			devices[i] = api.Device{ID: fmt.Sprint(i), Class: "gpu", State: api.Free, Topology: api.Topology{Links: map[string]int{}}}
			for j := range i {
				devices[i].Topology.Links[fmt.Sprint(j)] = rapid.SampledFrom([]int{0, 10, 100}).Draw(t, "link")
			}
		}
		requests := []api.Request{{Class: "gpu", Count: new(rapid.IntRange(1, len(devices)).Draw(t, "count"))}}
		rate := func(set uint) (total int) {
			for i, d := range devices {
				for j := range i {
					total += int(set>>i&1*(set>>j&1)) * d.Topology.Links[fmt.Sprint(j)]
				}
			}
			return total
		}
		picks, err := api.Match(devices, requests)
		again, _ := api.Match(rapid.Permutation(devices).Draw(t, "order"), requests)
		if err != nil || !slices.Equal(picks[0], again[0]) {
			t.Fatalf("got %v and then %v, %v", picks, again, err)
		}
		var chosen uint
		for _, id := range picks[0] {
			chosen |= 1 << (id[0] - '0')
		}
		for set := range uint(1) << len(devices) {
			if bits.OnesCount(chosen) != requests[0].Size() || bits.OnesCount(set) == requests[0].Size() && rate(set) > rate(chosen) {
				t.Fatalf("%b is better than %b", set, chosen)
			}
		}
	})
}

func sixtyFour() (devices []api.Device) {
	for i := range 64 {
		devices = append(devices, gpu(fmt.Sprintf("g%02d", i), "80GiB", i%2, fmt.Sprint("ring", i%8)))
	}
	return devices
}

func TestEightOf64FindsAWholeLinkGroup(t *testing.T) {
	picks, err := api.Match(sixtyFour()[3:], []api.Request{request(t, "gpu:8,memory>=40GiB")})
	if got := fmt.Sprint(picks, err); got != "[[g03 g11 g19 g27 g35 g43 g51 g59]] <nil>" {
		t.Error(got)
	}
}

func BenchmarkEightOf64(b *testing.B) {
	r, _ := api.ParseRequest("gpu:8,memory>=40GiB")
	for devices := sixtyFour(); b.Loop(); {
		if _, err := api.Match(devices, []api.Request{r}); err != nil {
			b.Fatal(err)
		}
	}
}

func TestAnAliasIsTakenOnlyWhenItIsAskedFor(t *testing.T) {
	devices := []api.Device{
		{ID: "all", Class: "gpu", State: api.Free, Attributes: map[string]string{api.AliasAttribute: "gpu0,gpu1", "size": "large"}},
		{ID: "gpu0", Class: "gpu", State: api.Free}, {ID: "gpu1", Class: "gpu", State: api.Free},
	}
	for text, want := range map[string]string{
		"gpu": "[[gpu0]]", "gpu:2": "[[gpu0 gpu1]]", "gpu:3": "[]", "gpu,id=all": "[[all]]", "gpu,size=large": "[[all]]",
	} {
		request, err := api.ParseRequest(text)
		if err != nil {
			t.Fatal(err)
		}
		if got, _ := api.Match(devices, []api.Request{request}); fmt.Sprint(got) != want {
			t.Errorf("%s: got %v, want %s", text, got, want)
		}
	}
}
