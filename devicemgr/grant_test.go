package devicemgr

import (
	"errors"
	"slices"
	"testing"
)

func TestAPulledCardsNumberWaitsForItsGrantToBeRevoked(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 0))
	holder, other := s.open("holder"), s.open("other")
	claim := holder.claim(named("a"))

	s.set(nil, cardAt("b", "1", 0))
	other.scan()
	holder.scan()
	<-claim.Changed()
	if _, err := claim.Sync(t.Context(), func([]Grant) error { return errors.New("cannot revoke") }); err == nil {
		t.Error("the error was lost")
	}
	if _, err := other.try(named("b")); err == nil {
		t.Error("the number was granted twice")
	}
	syncs(t, claim, "[]away")
	other.shows("b=free")

	// The task did not ask to wait, and yet holds the id until it is gone.
	s.set(nil, cardAt("a", "1", 1))
	holder.scan()
	syncs(t, claim, "[]away")
	holder.shows("a=claimed")
	must(t, claim.Release())
	holder.shows("a=free")
}

func TestTwoWaitingCardsCanSwapNumbers(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 0), cardAt("b", "2", 1))
	one, two := s.open("one"), s.open("two")
	a, b := one.claim(patient("a")), two.claim(patient("b"))

	s.set(nil, cardAt("a", "2", 1), cardAt("b", "1", 0))
	one.scan()
	two.scan()
	syncs(t, a, "[]away")
	for _, claim := range []*Claim{b, a} {
		for away := true; away; {
			<-claim.Changed()
			grants, err := claim.Sync(t.Context(), func([]Grant) error { return nil })
			must(t, err)
			away = grants[0].Away
		}
	}
	syncs(t, a, "[1]")
	syncs(t, b, "[0]")
}

func TestAGrantFollowsTheNodesOfItsCard(t *testing.T) {
	s := newSite(t, cardAt("disk", "1", 0, 1))
	r := s.open("")
	claim := r.claim(named("disk"))
	s.set(nil, cardAt("disk", "1", 0, 2))
	r.scan()
	syncs(t, claim, "[0] [0 2]")
}

func TestANodeKeepsItsNameAndACardItsTaskThroughAHiccup(t *testing.T) {
	card := cardAt("serial", "1", 0, 1)
	s := newSite(t, card)
	r := s.open("")
	claim := r.claim(named("serial"))
	card.ID, card.Nodes = "port-1", cardAt("", "", 1).Nodes
	s.set(nil, card)
	r.scan()
	grants, err := claim.Sync(t.Context(), func([]Grant) error { return nil })
	if want := []Node{{Name: "1", Path: "/dev/n1", Major: 188, Minor: 1}}; err != nil || !slices.Equal(grants[0].Nodes, want) {
		t.Errorf("got %+v, %v", grants, err)
	}
}

func TestARenamedCardIsNotFreeWhileItsTaskMayHaveItOpen(t *testing.T) {
	card := cardAt("old", "", 0)
	s := newSite(t, card)
	r := s.open("")
	claim := r.claim(named("old"))
	card.ID = "new"
	s.set(nil, card)
	r.scan()
	syncs(t, claim, "[]away")
	r.shows("new=claimed")
}
