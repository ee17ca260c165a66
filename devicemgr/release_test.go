package devicemgr

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/hotbay/hotbay/api"
)

// wiper prepares and releases every card.
func (s *site) wiper() *script {
	return s.plug("wiper", func(inv *api.Inventory) {
		inv.Env["CARDS"], inv.Env["MODE"] = "", "default"
		for i := range inv.Devices {
			d := &inv.Devices[i]
			d.Prepare, d.Release, d.Env["CARDS"], d.SharedNodes = true, true, d.ID, []string{"/dev/zero", "/dev/not-there-yet"}
		}
	})
}

func TestPrepareAddsVariablesAndNodes(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2), cardAt("c", "3", 3))
	p := s.wiper()
	p.added = api.Preparation{Env: map[string]string{"IMAGE": "x"}, Nodes: []string{"/dev/tty"}}
	r := s.open("")
	r.shows("a=free b=free c=free")

	claim := r.claim(named("b"), named("a"))
	if env, err := claim.Prepare(t.Context()); err != nil || fmt.Sprint(env) != "map[CARDS:b,a IMAGE:x MODE:default]" {
		t.Errorf("got %v, %v", env, err)
	}
	p.did(t, "prepare [/dev/n2]", "prepare [/dev/n1]")
	syncs(t, claim, "[2 5 0]")
	if env, err := r.claim().Prepare(t.Context()); err != nil || fmt.Sprint(env) != "map[CARDS: MODE:default]" {
		t.Errorf("without devices: got %v, %v", env, err)
	}
	if _, err := r.claim(named("c")).Prepare(t.Context()); !errors.Is(err, ErrPrepare) {
		t.Errorf("a node that another holds: got %v", err)
	}
}

func TestASyncThatIsCutShortDoesNotLoseAPowerCycledCard(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1))
	s.wiper()
	r := s.open("")
	r.shows("a=free")
	claim := r.claim(named("a"))
	s.set(nil, cardAt("a", "1", 7))
	r.scan()
	_, err := claim.Prepare(t.Context())
	must(t, err)

	if _, err := claim.Sync(t.Context(), func([]Grant) error { return context.Canceled }); err == nil {
		t.Fatal("the first Sync has succeeded")
	}
	grants, err := claim.Sync(t.Context(), func([]Grant) error { return nil })
	must(t, err)
	if g := grants[0]; g.Away || g.Nodes[0].Minor != 7 {
		t.Errorf("got %+v, want the card with its new node", g)
	}
	if wait := claim.Grants()[0].ReplugWait; wait != 0 {
		t.Errorf("from now on it may be away for %s, want no time", wait)
	}
}

func TestAFailedReleaseIsUnhealthyUntilATryElsewhereSucceeds(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1))
	p := s.wiper()
	first, observer := s.open("first"), s.adopt(Observe(s.dir, s.dir))
	first.shows("a=free")
	p.releaseFails.Store(true)
	if err := first.claim(named("a")).Release(); err == nil || !strings.Contains(err.Error(), "plug-in wiper: cannot wipe") {
		t.Errorf("got %v", err)
	}
	observer.shows("a=unhealthy")
	owes := func(m member) {
		t.Helper()
		if err := m.Released(t.Context(), []string{"b", "a"}); err == nil || !strings.Contains(err.Error(), "cannot wipe") {
			t.Errorf("got %v", err)
		}
		must(t, m.Released(t.Context(), []string{"b"}))
	}
	owes(first)
	must(t, first.close())
	owes(observer)

	heir := s.open("heir")
	heir.shows("a=unhealthy")
	owes(heir)
	p.releaseFails.Store(false)
	observer.shows("a=free")
	must(t, heir.Released(t.Context(), []string{"a"}))
	p.did(t, "release [/dev/n1] after job")
}

func TestACardClaimedWhileItsWiperWasDownIsWiped(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1))
	p := s.wiper()
	p.failing.Store(true)
	r := s.open("")
	r.shows("a=free", "broken")
	claim := r.claim(named("a"))
	p.failing.Store(false)
	r.shows("a=claimed")
	must(t, claim.Release())
	p.did(t, "release [/dev/n1] after job")
}

func TestExactlyOneHeirReleasesADeadExecutorsCard(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1))
	p := s.wiper()
	victim, heirs := s.open("victim"), []member{s.open("one"), s.open("two"), s.open("three")}
	victim.shows("a=free")
	victim.claim(named("a"))
	for _, heir := range heirs {
		heir.shows("a=claimed")
	}
	must(t, victim.close())
	for _, heir := range heirs {
		heir.shows("a=free")
	}
	p.did(t, "release [/dev/n1] after job")
}

func TestAnUnpluggedCardIsReleasedWhenItReturns(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1))
	p := s.wiper()
	r := s.open("")
	r.shows("a=free")
	claim := r.claim(named("a"))

	other := cardAt("b", "1", 1) // it has the old one's path
	s.set(nil, other)
	r.scan()
	must(t, claim.Release())
	r.shows("b=free")
	p.did(t)

	s.set(nil, other, cardAt("a", "2", 7))
	r.scan()
	r.shows("a=free b=free")
	p.did(t, "release [/dev/n7] after job")
}

func TestAClassCanShareItsDevices(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1))
	s.shares = 2
	one, two := s.open("one"), s.open("two")
	first := one.claim(named("a"))
	one.shows("a=free")
	two.claim(named("a"))
	if _, err := one.try(named("a")); !errors.Is(err, api.ErrUnavailable) {
		t.Errorf("a third: got %v", err)
	}
	must(t, first.Release())

	// The task that is there was promised at most one neighbour.
	s.shares = 10
	generous := s.open("generous")
	generous.claim(named("a"))
	generous.shows("a=claimed")
}

func TestOfTasksThatStartAndEndTogetherOneIsFirstAndOneIsLast(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1))
	s.shares = 3
	p := s.wiper()
	var claims []*Claim
	for _, r := range []member{s.open("one"), s.open("two"), s.open("three")} {
		r.shows("a=free")
		claims = append(claims, r.claim(named("a")))
	}
	together := func(step func(*Claim) error) {
		var all sync.WaitGroup
		for _, claim := range claims {
			all.Go(func() {
				if err := step(claim); err != nil {
					t.Error(err)
				}
			})
		}
		all.Wait()
	}
	together(func(c *Claim) error {
		_, err := c.Prepare(t.Context())
		return err
	})
	p.did(t, "prepare [/dev/n1]", "prepare [/dev/n1] +1", "prepare [/dev/n1] +1 +1")
	together((*Claim).Release)
	p.did(t, "release [/dev/n1] after job +1 +1", "release [/dev/n1] after job +1", "release [/dev/n1] after job")
}

func TestACordonHoldsForEveryRegistryAndEveryName(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1), cardAt("alias", "1", 1), cardAt("b", "2", 2))
	r := s.open("")
	claim := r.claim(named("a"))
	must(t, Cordon(s.dir, "a", "for repair"))
	r.shows("a=cordoned alias=claimed b=free")
	syncs(t, claim, "[1]")
	must(t, claim.Release())
	r.shows("a=cordoned alias=cordoned b=free")

	// Whatever a cordon's file says, or a later release has written, it stands.
	for content, reason := range map[string]string{`{"version":1,"reason":"stored"}`: "stored", `{"vers`: "taken out of service"} {
		must(t, os.WriteFile(s.dir+"/cordons/b.json", []byte(content), 0o644))
		if _, err := r.try(named("b")); err == nil || !strings.Contains(err.Error(), "cordoned ("+reason+")") {
			t.Errorf("got %v", err)
		}
	}
	must(t, errors.Join(Uncordon(s.dir, "a"), Uncordon(s.dir, "b")))
	r.shows("a=free alias=free b=free")
	if Uncordon(s.dir, "a") == nil || Cordon(s.dir, "../a", "") == nil {
		t.Error("a bad id was accepted")
	}
}
