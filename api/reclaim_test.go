package api_test

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/hotbay/hotbay/api"
)

// lentNode has borrowers from the oldest on, each as NAME:CPUS or NAME:CPUS:CARD,CARD.
// One whose name starts with a capital borrows from someone else.
func lentNode(borrowers string) api.Report {
	r := api.Report{Reservations: []api.Reservation{{ID: "mine", Node: true, Users: []string{"ann"}, Lend: true, Phase: api.Lent}}}
	for i, word := range strings.Fields(borrowers) {
		parts := append(strings.Split(word, ":"), "")
		b := api.Borrower{ID: parts[0], Holder: api.Holder{Task: parts[0]}, Reservations: []string{"mine"}, Since: time.Unix(int64(i), 0)}
		if _, _ = fmt.Sscan(parts[1], &b.CPUs); b.ID < "a" {
			b.Reservations = []string{"theirs"}
		}
		b.Leaving = b.ID == "leaving"
		for id := range strings.FieldsFuncSeq(parts[2], func(c rune) bool { return c == ',' }) {
			r.Devices = append(r.Devices, api.Device{ID: id, Class: "card", State: api.Claimed, Shares: 1, Holders: []api.Holder{b.Holder}})
		}
		r.Borrowers = append(r.Borrowers, b)
	}
	return r
}

func cardsFor(n int) []api.Request {
	if n == 0 {
		return nil
	}
	return []api.Request{{Class: "card", Count: &n}}
}

func victimsOf(r api.Report, demand api.Demand) string {
	demand.Owner.User = "ann"
	victims, err := r.Victims(demand)
	if err != nil {
		return err.Error()
	}
	var ids []string
	for _, b := range victims {
		ids = append(ids, b.ID)
	}
	return strings.Join(ids, " ")
}

func TestTheFewestAndYoungestHaveToGo(t *testing.T) {
	for _, c := range []struct {
		borrowers string
		cpus      float64
		cards     int
		want      string
	}{
		{"a:1 b:1 c:1", 2, 0, "c b"},
		{"a:2 b:1 c:1", 2, 0, "a"},
		{"a:1 b:1", 0, 0, ""},
		{"a:0.1 b:0.2", 0.3, 0, "b a"},
		{"a:1:x b:1:y c:1", 1, 1, "b"},
		{"a:1:x,y b:1:z c:1:w", 0, 2, "a"},
		{"a:1:x b:4 c:1", 3, 1, "b a"},
		{"leaving:1 b:1 c:1", 2, 0, "leaving c"},
		{"a:1 Z:4", 2, 0, "the borrowers do not have 2 cpus and 0 MiB"},
		{"a:1:x Z:1:y", 0, 2, "even with no borrower, devices unavailable: 2 of class card wanted, 1 free; y: it is claimed ()"},
	} {
		if got := victimsOf(lentNode(c.borrowers), api.Demand{CPUs: c.cpus, Devices: cardsFor(c.cards)}); got != c.want {
			t.Errorf("%g cpus and %d cards from %s: got %q, want %q", c.cpus, c.cards, c.borrowers, got, c.want)
		}
	}
}

func TestTwoTasksDoNotCountOnOneCard(t *testing.T) {
	r := lentNode("a:1:x leaving:1:y")
	r.Reclaims = []api.Reclaim{{Demand: api.Demand{Task: "first", Devices: cardsFor(1)}, Reservations: []string{"mine"}}}
	for task, want := range map[string]string{"first": "leaving", "second": "leaving a"} {
		if got := victimsOf(r, api.Demand{Task: task, Devices: cardsFor(1)}); got != want {
			t.Errorf("%s: got %q, want %q", task, got, want)
		}
	}
}

func TestTwoTasksDoNotCountOnTheSameCPUs(t *testing.T) {
	// The first task needs 2 cpus, and so does the second.
	for _, c := range []struct {
		borrowers string
		spare     float64
		want      string
	}{
		{"a:2 leaving:2", 0, "leaving a"},
		{"a:2 leaving:4", 0, "leaving"},
		{"a:1 b:1 c:1 leaving:1", 1, "leaving c b"},
		{"a:1 leaving:3", 1, "leaving"},
		{"a:1 b:1 c:1", 2, "c b"},
		{"a:1 b:1 c:1", 0, "c b"},
		{"a:1 b:1 c:1", 4, ""},
	} {
		r := lentNode(c.borrowers)
		r.Reclaims = []api.Reclaim{{Demand: api.Demand{Task: "first", CPUs: 2}, Reservations: []string{"mine"}, Victims: []string{"leaving"}}}
		if got := victimsOf(r, api.Demand{Task: "second", CPUs: 2, SpareCPUs: c.spare}); got != c.want {
			t.Errorf("%s with %g spare: got %q, want %q", c.borrowers, c.spare, got, c.want)
		}
	}
}

func TestNoSmallerSetWouldDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var borrowers []api.Borrower
		for i := range rapid.IntRange(0, 9).Draw(t, "borrowers") {
			borrowers = append(borrowers, api.Borrower{ID: fmt.Sprint(i), CPUs: float64(rapid.IntRange(0, 8).Draw(t, "cpus")), Mem: float64(rapid.IntRange(0, 8).Draw(t, "mem"))})
		}
		cpus, mem := float64(rapid.IntRange(0, 20).Draw(t, "need")), float64(rapid.IntRange(0, 20).Draw(t, "need"))
		suffice := func(set []api.Borrower) bool {
			var c, m float64
			for _, b := range set {
				c, m = c+b.CPUs, m+b.Mem
			}
			return c >= cpus && m >= mem
		}
		gone, enough := api.Fewest(borrowers, cpus, mem, nil)
		if enough != suffice(borrowers) || enough && !suffice(gone) {
			t.Fatalf("got %+v, %t", gone, enough)
		}
		for mask := range uint(1) << len(borrowers) {
			set := slices.DeleteFunc(slices.Clone(borrowers), func(b api.Borrower) bool { return mask>>(b.ID[0]-'0')&1 == 0 })
			if bits.OnesCount(mask) < len(gone) && suffice(set) {
				t.Fatalf("got %+v, and %+v would do", gone, set)
			}
		}
	})
}

func TestManyBorrowersAlikeGoFromTheYoungest(t *testing.T) {
	var names, want []string
	for i := range 200 {
		if names = append(names, fmt.Sprintf("b%d:1:c%[1]d", i)); i >= 100 {
			want = slices.Insert(want, 0, fmt.Sprint("b", i))
		}
	}
	if got := victimsOf(lentNode(strings.Join(names, " ")), api.Demand{CPUs: 100, Devices: cardsFor(3)}); got != strings.Join(want, " ") {
		t.Errorf("got %s", got)
	}
}

func TestWhomAReservationLetsIn(t *testing.T) {
	claimants := map[string]api.Claimant{
		"user": {User: "ann"}, "project": {Project: "optics"}, "role": {Role: "lab"}, "child": {Role: "lab/east"}, "lookalike": {Role: "lab2", User: "optics"},
		"nameless": {}, "guest": {BestEffort: true}, "brief": {TimeLimit: api.Duration(time.Minute)}, "long": {TimeLimit: api.Duration(2 * time.Hour)},
	}
	for phase, others := range map[api.Phase]string{api.Ahead: "brief guest", api.Lent: "guest", api.Kept: "", "later": ""} {
		r := []api.Reservation{{Node: true, Users: []string{"ann"}, Projects: []string{"optics"}, Roles: []string{"lab"}, From: time.Now().Add(time.Hour), Phase: phase}}
		for name, who := range claimants {
			want := slices.Contains(strings.Fields("user project role child "+others), name)
			devices := api.DevicesFor([]api.Device{{State: api.Reserved}, {State: api.Claimed}}, r, who)
			if (api.Admit(r, who) == nil) != want || (devices[0].State == api.Free) != want || devices[1].State != api.Claimed {
				t.Errorf("%s, %s: got %v and %+v", phase, name, api.Admit(r, who), devices)
			}
		}
	}
}
