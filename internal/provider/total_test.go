package provider

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/mesos"
)

// cardsIn reads "ID:STATE", and after it a + for each holder through an offer,
// a - for each other one, and a . for each share that is left over.
func cardsIn(text string) (devices []api.Device) {
	for word := range strings.FieldsSeq(text) {
		id, rest, _ := strings.Cut(word, ":")
		state := strings.TrimRight(rest, "+-.")
		d := api.Device{ID: id, Class: "card", State: api.State(state), Shares: max(len(rest)-len(state), 1)}
		for _, mark := range strings.ReplaceAll(rest[len(state):], ".", "") {
			d.Holders = append(d.Holders, api.Holder{Offered: mark == '+'})
		}
		devices = append(devices, d)
	}
	return devices
}

func inputsOf(cards string) inputs {
	return inputs{report: api.Report{Devices: cardsIn(cards)}, picks: func(d api.Device) bool { return d.ID == "gres" }}
}

func set(ids ...string) mesos.Resource {
	return mesos.Resource{Name: "card", Type: mesos.TypeSet, Set: &mesos.Set{Item: ids}}
}

func reservedFor(role string, r mesos.Resource) mesos.Resource {
	r.Reservations = append(slices.Clip(r.Reservations), mesos.Reservation{Type: mesos.ReservationDynamic, Role: role})
	return r
}

func text(resources []mesos.Resource) string {
	var parts []string
	for _, r := range resources {
		if r.Name != api.GuardResource {
			parts = append(parts, describe(r))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, ";")
}

func TestWhichDevicesAreInTheTotal(t *testing.T) {
	for cards, want := range map[string]string{
		"":                                    "",
		"a:free b:mesos c:claimed+":           "card:{a,b,c}",
		"a:claimed- b:claimed c:later":        "",
		"a:unhealthy b:unknown c:slurm":       "",
		"a:cordoned b:cordoned+ c:free":       "card:{c}",
		"a:unhealthy+ b:unknown+":             "",
		"a:free gres:free b:slurm":            "card:2",
		"a:free+-.. b:claimed+- c:unknown...": "card:4",
		"gres:cordoned+ a:free":               "card:2",
	} {
		if got := text(inputsOf(cards).total()); got != want {
			t.Errorf("%q: got %q, want %q", cards, got, want)
		}
	}
}

func TestWhatElseIsInTheTotal(t *testing.T) {
	p := inputsOf("a:free")
	p.report.Devices = append(p.report.Devices, api.Device{ID: "g", Class: "gpus", State: api.Free})
	p.report.Resources = map[string]api.Amount{
		"cpus": {Value: 8}, "mem": {Value: 4096}, "disk": {Value: 9}, "card": {Value: 9}, "fixed": {Value: 9},
		"lanes": {Ranges: []api.Range{{Begin: 1, End: 3}}},
	}
	p.own = []mesos.Resource{mesos.ScalarResource("cpus", 0.5), mesos.ScalarResource("mem", 1024), mesos.ScalarResource("fixed", 1)}
	expect := func(want string) {
		t.Helper()
		if got := text(p.total()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	expect("card:{a};lanes:3")

	p.offers = config.Offers{Host: true, Partitions: true, Scalars: []string{"card"}, Roles: map[string]string{"card": "lab"}}
	expect("card(lab):1;cpus:7.5;lanes:3;mem:3072")
	node := &api.SlurmNode{Held: api.SlurmShare{CPUs: 2, Mem: 4000}, Reserved: api.SlurmShare{CPUs: 1}}
	p.report.Slurm = &api.SlurmLoad{Node: node, Partitions: []api.SlurmPartition{
		{Name: "up", Free: api.SlurmShare{CPUs: 4, GRES: map[string]int64{"gpu": 2, "gpu:t4": 2}}},
		{Name: "down", Free: api.SlurmShare{CPUs: 4}, Closed: "it is down"},
	}}
	p.usage.running = []mesos.Resource{mesos.ScalarResource("slurm.up.cpus", 3)}
	const partition = "slurm.up.cpus:7;slurm.up.gpu.t4:2;slurm.up.gpu:2"
	expect("card(lab):1;cpus:4.5;lanes:3;" + partition)
	node.Closed = "Slurm does not answer"
	expect("card(lab):1;lanes:3;" + partition)
}

func TestReservationsChangeOnlyWhoMayHaveWhat(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ids := rapid.SliceOfDistinct(rapid.SampledFrom([]string{"a", "b", "c", "d"}), rapid.ID)
		base := func(label string) []mesos.Resource {
			return mesos.Add([]mesos.Resource{set(ids.Draw(t, label)...), mesos.ScalarResource("seats", float64(rapid.IntRange(0, 5).Draw(t, label)))})
		}
		var stored reservations
		var total []mesos.Resource
		for range 8 {
			plain := base("there")
			total = stored.applyTo(plain)
			stripped := slices.Clone(total)
			for i := range stripped {
				stripped[i].Reservations = nil
			}
			if !same(stripped, plain) || mesos.Total(total, "card") != mesos.Total(plain, "card") {
				t.Fatalf("%s laid over %s gives %s", text(stored), text(plain), text(total))
			} else if len(total) == 0 {
				continue
			}
			from := rapid.SampledFrom(total).Draw(t, "consumed")
			to := reservedFor(rapid.SampledFrom([]string{"lab", "ops"}).Draw(t, "role"), from)
			if from.Reservations != nil {
				to.Reservations = nil
			}
			left, _ := mesos.Subtract(total, []mesos.Resource{from})
			stored = stored.after([]mesos.Resource{from}, []mesos.Resource{to}, left)
			// Another role may have more seats reserved than are there, and those then move up.
			if got, want := stored.applyTo(plain), mesos.Add(left, []mesos.Resource{to}); !same(got, want) && from.Set != nil {
				t.Fatalf("got %s, want %s", text(got), text(want))
			}
		}
	})
}

func TestAReservationRefinesAClassesRole(t *testing.T) {
	p := inputsOf("a:free b:free")
	p.offers.Roles = map[string]string{"card": "lab"}
	a := set("a", "unplugged")
	a.Reservations = []mesos.Reservation{{Type: mesos.ReservationStatic, Role: "lab"}}
	p.reserved = reservations{reservedFor("lab/optics", a)}
	if got, want := text(p.total()), "card(lab):{b};card(lab/optics):{a}"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhatMesosCannotSubtractIsLeftOut(t *testing.T) {
	one, lab := mesos.ScalarResource("card", 1), map[string]string{"card": "lab"}
	for _, c := range []struct {
		cards               string
		offers              config.Offers
		allocated, reserved []mesos.Resource
		want                string
	}{
		{"a:claimed+ b:free", config.Offers{Roles: lab}, []mesos.Resource{set("a")}, nil, "card(lab):{b}"},
		{"a:claimed+ b:free", config.Offers{Scalars: []string{"card"}}, []mesos.Resource{set("a", "pulled")}, nil, "card:1"},
		{"a:free b:claimed+", config.Offers{}, []mesos.Resource{one}, nil, "card:{a}"},
		{"gres:claimed+", config.Offers{}, []mesos.Resource{one}, []mesos.Resource{reservedFor("lab", one)}, ""},
		{"a:mesos gres:free", config.Offers{}, nil, []mesos.Resource{reservedFor("lab", set("a"))}, "card:1"},
		{"a:mesos b:mesos", config.Offers{Roles: lab}, nil, []mesos.Resource{reservedFor("ops", set("a"))}, "card(lab):{b}"},
	} {
		p := inputsOf(c.cards)
		p.offers, p.usage.all, p.reserved = c.offers, c.allocated, c.reserved
		if got := text(p.total()); got != c.want || c.allocated != nil && !p.needsPoll() {
			t.Errorf("%s with %s and %s: got %s, want %s", c.cards, text(c.allocated), text(c.reserved), got, c.want)
		}
	}
}

func TestGivingUpANumberGivesUpWhatIsUnplugged(t *testing.T) {
	number := func(n float64) []mesos.Resource {
		return []mesos.Resource{reservedFor("lab", mesos.ScalarResource("card", n))}
	}
	if got := text(reservations(number(3)).after(number(1), nil, number(1))); got != "card(lab):2" {
		t.Errorf("with one left, got %s", got)
	} else if got := text(reservations(number(3)).after(number(2), nil, nil)); got != "" {
		t.Errorf("with none left, got %s", got)
	}
}

func TestWhatIsKeptForMesos(t *testing.T) {
	two := mesos.ScalarResource("card", 2)
	for _, c := range []struct {
		cards               string
		allocated, reserved []mesos.Resource
		want                string
	}{
		{"a:free b:free", nil, nil, "[] false"},
		{"a:free b:free", []mesos.Resource{set("a")}, []mesos.Resource{reservedFor("lab", set("away"))}, "[a away] true"},
		{"a:claimed+ b:free", []mesos.Resource{set("a"), mesos.ScalarResource("cpus", 1)}, nil, "[a] false"},
		{"b:free", []mesos.Resource{set("pulled")}, nil, "[pulled] true"},
		{"a:free b:free c:mesos gres:slurm", []mesos.Resource{two}, nil, "[b c] true"},
		{"a:claimed+ b:free gres:free", []mesos.Resource{two}, nil, "[gres] true"},
		{"a:claimed+ b:claimed+ gres:free", []mesos.Resource{two}, nil, "[] false"},
		{"a:claimed+ b:free c:free gres:free", []mesos.Resource{reservedFor("lab", mesos.ScalarResource("card", 1))}, []mesos.Resource{reservedFor("lab", two)}, "[gres] false"},
		{"", []mesos.Resource{mesos.ScalarResource("slurm.main.cpus", 1)}, nil, "[] true"},
	} {
		p := inputsOf(c.cards)
		p.usage.all, p.reserved = c.allocated, c.reserved
		if got := fmt.Sprint(slices.Sorted(maps.Keys(p.kept().Devices)), p.needsPoll()); got != c.want {
			t.Errorf("%s with %s: got %s, want %s", c.cards, text(c.allocated), got, c.want)
		}
	}
}

func TestChangesThatKeepComingAreSpacedOut(t *testing.T) {
	var p throttle
	now := time.Now()
	var waits []time.Duration
	for _, quiet := range []time.Duration{0, 0, 0, 0, 0, time.Minute, 0} {
		now = now.Add(quiet)
		due := p.due(now, 2*time.Second)
		if again := p.due(now.Add(time.Millisecond), 2*time.Second); !again.Equal(due) {
			t.Errorf("a further change puts it off by %s", again.Sub(due))
		}
		waits, now = append(waits, due.Sub(now)), due
		p.send(now, 2*time.Second)
	}
	if got, want := fmt.Sprint(waits), "[50ms 2s 4s 8s 8s 50ms 2s]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAChangeWaitsForAPauseInTheOperations(t *testing.T) {
	now := time.Now()
	p := throttle{operated: now}
	first := p.due(now, time.Second).Sub(now)
	if p.operated = now.Add(time.Hour); first != time.Second || p.due(now, time.Second).Sub(now) != 4*time.Second {
		t.Errorf("got %s, and then %s", first, p.due(now, time.Second).Sub(now))
	}
}
