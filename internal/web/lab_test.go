package web

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
)

// tilesIn lists the names on a page's tiles.
func tilesIn(page string) (names []string) {
	for _, match := range regexp.MustCompile(`name">([^<]*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, match[1])
	}
	return names
}

func TestTheLabIsFilteredAndSearched(t *testing.T) {
	f := newFixture(t)
	bert, gpu := card("c1", api.Free), card("g1", api.Claimed)
	bert.Name, bert.Attributes = "bert", map[string]string{"soc": "STM32"}
	gpu.Class, gpu.Holders = "gpu", []api.Holder{{User: "carol", Task: "other.1"}}
	one, silent := host("one", bert, gpu, card("c2", api.Cordoned)), host("two", card("c3", api.Free))
	one.Missing = []api.Device{card("c4", api.Missing)}
	one.Slurm = &api.SlurmLoad{Node: &api.SlurmNode{Name: "one", State: "mixed", Held: api.SlurmShare{CPUs: 2}}}
	silent.Unavailable = "its executor does not answer"
	f.setAgents(one, silent)
	b := f.as(ann)
	for query, want := range map[string]string{
		"": "bert c2 c4 g1 c3", "state=free": "bert", "state=out": "c2 c3", "state=missing": "c4", "class=gpu": "g1", "q=BERT": "bert", "q=stm": "bert",
		"q=soc%3Dstm32": "bert", "q=carol": "g1", "q=two": "c3", "q=one+card": "bert c2 c4", "q=one+card&state=out": "c2", "q=oscar": "",
	} {
		if got := strings.Join(tilesIn(b.get("/?"+query)), " "); got != want {
			t.Errorf("%s: got %q, want %q", query, got, want)
		}
	}
	wantIn(t, b.get("/"), "5 devices on 2 hosts", "Free <b>1</b>", "Out of service <b>2</b>", "Slurm has 25% of the CPUs", "does not answer", "<b>carol</b> other.1")
	wantIn(t, b.get("/?q=oscar"), "No device matches")
}

func TestTilesAreInTheOrderOfTheirNames(t *testing.T) {
	f := newFixture(t)
	named := card("z", api.Free)
	named.Name = "bert"
	a := host("one", card("card-10", api.Free), card("card-9", api.Free), named)
	a.Missing = []api.Device{card("card-2", api.Missing)}
	f.setAgents(a)
	if got := strings.Join(tilesIn(f.as(ann).get("/")), " "); got != "bert card-2 card-9 card-10" {
		t.Errorf("got %s", got)
	}
}

func TestEachDeviceIsOnOnePage(t *testing.T) {
	f := newFixture(t)
	var agents []jobs.Agent
	for i := range 50 {
		a := host(fmt.Sprint("h", i))
		for j := range 7 {
			a.Devices = append(a.Devices, card(fmt.Sprint("c", i, "-", j), api.Free))
		}
		agents = append(agents, a)
	}
	f.setAgents(agents...)
	b, seen := f.as(ann), map[string]int{}
	for number := 1; number <= 3; number++ {
		page := b.get(fmt.Sprint("/?page=", number))
		wantIn(t, page, fmt.Sprintf("Page %d of 3", number))
		for _, name := range tilesIn(page) {
			if seen[name]++; seen[name] > 1 {
				t.Errorf("%s is there twice", name)
			}
		}
	}
	if len(seen) != 350 {
		t.Errorf("%d are shown", len(seen))
	}
}

func TestAnOpenPageFollowsTheLab(t *testing.T) {
	f := newFixture(t)
	page := f.as(ann).open("/")
	page.until("No host has reported")
	f.setAgents(host("one"))
	page.until("sudo hotbay init")
	f.setAgents(host("one", card("first", api.Free)))
	page.until(">first<")
}

func TestOpenPagesAreLimited(t *testing.T) {
	f := newFixture(t)
	b := f.as(ann)
	var last openPage
	for range maxPagesEach {
		last = b.open("/")
		last.until("event: part")
	}
	wantIn(t, b.open("/").until(""), "event: refused", "the limit is 200")
	f.as(bob).open("/").until("event: part")
	must(t, last.Close())
	for giveUp := time.Now().Add(time.Minute); !strings.Contains(b.open("/").until("event: "), "beat"); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatal("a closed page still counts")
		}
	}
}

func TestAPageSaysWhileItIsLate(t *testing.T) {
	f := newFixture(t)
	page := f.as(ann).open("/")
	page.until("No host has reported")
	f.site.hub.turn.take(t.Context())
	f.setAgents(host("one", card("first", api.Free)))
	wantIn(t, page.until(" late"), "event: lag")
	f.site.hub.turn.release()
	for lag := ""; lag != "data: \n"; lag = page.until("data: ") {
		page.until("event: lag")
	}
}
