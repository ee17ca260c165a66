package devicemgr

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
)

func Test100EqualScansInShuffledOrderChangeNothing(t *testing.T) {
	devices := []Device{cardAt("a", "1", 1), cardAt("twin", "2", 2), cardAt("twin", "3", 3), cardAt("clash", "", 4), cardAt("clash", "", 5)}
	s := newSite(t, devices...)
	r := s.open("")
	r.shows("a=free clash=unhealthy twin-2=free twin-3=free", "2 devices have the id clash: /dev/n4 from class card and /dev/n5")
	_, changed := r.Snapshot()
	for range 100 {
		var shuffled []Device
		for _, i := range rand.Perm(len(devices)) {
			shuffled = append(shuffled, devices[i])
		}
		s.set(nil, shuffled...)
		r.scan()
	}
	select {
	case <-changed:
		t.Error("the report changed")
	default:
	}
}

func TestAFailingSourceWithholdsItsDevicesAndEndsNoClaim(t *testing.T) {
	a, b := cardAt("a", "1", 1), cardAt("b", "2", 2)
	s := newSite(t, a, b)
	r := s.open("")
	r.SetChain(t.Context(), Chain{Classes: map[string]Class{"card": {Source: s.bus}, "other": {Source: &bus{devices: []Device{cardAt("o", "", 9)}}}}})
	claim := r.claim(named("a"))

	s.set(errors.New("bus error"))
	r.scan()
	r.shows("a=claimed b=unknown o=free", "bus error")
	syncs(t, claim, "[1]")
	if _, err := r.try(named("b")); !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	s.set(nil, a, b)
	r.shows("a=claimed b=free o=free")
}

func TestRacingClaimsNeverShareADevice(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1))
	var holders, wins atomic.Int32
	var racers sync.WaitGroup
	for i := range 4 {
		r := s.open(fmt.Sprint(i))
		for range 2 {
			racers.Go(func() {
				for range 200 {
					claim, err := r.try(named("a"))
					if err == nil {
						if wins.Add(1); holders.Add(1) > 1 {
							t.Error("two holders")
						}
						r.scan()
						holders.Add(-1)
						if err := claim.Release(); err != nil {
							t.Error(err)
						}
					} else if !errors.Is(err, api.ErrUnavailable) {
						t.Error(err)
					}
				}
			})
		}
	}
	if racers.Wait(); wins.Load() == 0 {
		t.Error("nobody won")
	}
}

func TestTwoIDsForOneCardHaveOneHolder(t *testing.T) {
	null := func(id string) Device { return Device{ID: id, Nodes: []Node{{Major: 1, Minor: 3, Shared: true}}} }
	r := newSite(t, cardAt("a", "1", 1), cardAt("alias", "1", 1), cardAt("b", "2", 2), null("n1"), null("n2")).open("")
	if _, err := r.try(named("a"), named("alias")); !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	claim := r.claim(api.Request{Class: "card"}, named("alias"), named("n1"))
	grants, err := claim.Sync(t.Context(), func([]Grant) error { return nil })
	if err != nil || grants[0].ID != "b" {
		t.Errorf("got %+v, %v", grants, err)
	}
	r.shows("a=claimed alias=claimed b=claimed n1=claimed n2=free")
}

func TestAClaimLooksAgainBeforeItGivesUp(t *testing.T) {
	s := newSite(t)
	r := s.open("")
	s.set(nil, cardAt("a", "1", 1))
	r.claim(named("a"))
	if _, err := r.try(api.Request{Class: "fpga"}); !errors.Is(err, ErrUnknownClass) {
		t.Errorf("got %v", err)
	}
}

func TestEveryRegistryCallsTwinsByTheSameNames(t *testing.T) {
	first, second := cardAt("x", "9", 1), cardAt("x", "2", 2)
	s := newSite(t, first)
	holder := s.open("holder")
	claim := holder.claim(patient("x"))

	// One that never saw the first card alone is the first to see them both.
	s.set(nil, second, first)
	s.adopt(Observe(s.dir, s.dir)).shows("x=claimed x-2=free")
	s.open("late").shows("x=claimed x-2=free")
	holder.scan()
	holder.shows("x=claimed x-2=free")

	// The twin does not inherit the id, nor the task that waits for it.
	s.set(nil, second)
	holder.scan()
	holder.shows("x-2=free")
	syncs(t, claim, "[]away")
}

// BenchmarkUpdate is what each change costs on a host with 1,000 cards.
func BenchmarkUpdate(b *testing.B) {
	cards := new(bus)
	for i := range uint32(1000) {
		d := cardAt(fmt.Sprint("card-", i), fmt.Sprint(i), i)
		d.Attributes = map[string]string{"port": d.Port, "serial": d.ID}
		cards.devices = append(cards.devices, d)
	}
	r, err := Open(Options{RunDir: b.TempDir(), Reap: func(context.Context, string) error { return nil }})
	if err != nil {
		b.Fatal(err)
	}
	defer r.Close()
	r.SetChain(b.Context(), Chain{Classes: map[string]Class{"card": {Source: cards}}})
	for b.Loop() {
		r.chain.Rescan(b.Context(), time.Minute, isSource)
	}
}
