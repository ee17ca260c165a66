package claims

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
	"github.com/hotbay/hotbay/devicemgr/internal/naming"
	"github.com/hotbay/hotbay/internal/leaf/wake"
)

const (
	firstReleaseRetry = time.Second
	lastReleaseRetry  = 5 * time.Minute
)

// Release is devicemgr.Claim.Release.
func (c *Claim) Release() error {
	t := c.table
	end := t.endings.carryOut(c, t.endAll)
	if !end.owes {
		return nil
	}
	owes, err := c.tryReleasing()
	if owes && end.isTenant {
		t.monitor.UpdateOnly(monitor.Claims, func() {
			c.tenancy = nil
			t.save(c)
		})
	}
	if owes {
		t.monitor.Go(func() { c.keepReleasing(firstReleaseRetry) })
	}
	return err
}

// ending is a claim whose task is gone.
type ending struct {
	claim *Claim
	// These are set when it has been recorded.
	owes, isTenant bool
}

// endings lets the claims that end while one is being recorded share the next update. Each update
// writes every claim, so a thousand tasks that end together would otherwise take half a million records.
type endings struct {
	// recording is held by the caller who records those that wait. Take it before the lock.
	recording sync.Mutex

	mu      sync.Mutex
	waiting []*ending
}

// carryOut returns when this caller or another has passed the claim's ending to record.
func (e *endings) carryOut(c *Claim, record func([]*ending)) *ending {
	own := &ending{claim: c}
	e.mu.Lock()
	e.waiting = append(e.waiting, own)
	e.mu.Unlock()

	e.recording.Lock()
	defer e.recording.Unlock()
	var batch []*ending
	e.mu.Lock()
	if slices.Contains(e.waiting, own) {
		batch, e.waiting = e.waiting, nil
	}
	e.mu.Unlock()
	if batch != nil {
		record(batch)
	}
	return own
}

// endAll leaves of each claim what it owes. It takes the lock.
func (t *Table) endAll(batch []*ending) {
	t.monitor.UpdateOnly(monitor.Claims, func() {
		var index *Index
		var ended []*Claim
		for _, end := range batch {
			c := end.claim
			if !slices.Contains(t.claims, c) {
				continue
			}
			if index == nil {
				index = t.currentIndex()
			}
			c.owed = index.owedOf(c.saved.Claim)
			c.held, c.stuck = nil, ""
			end.isTenant = c.tenancy != nil
			end.owes = c.dropIfSettled()
			ended = append(ended, c)
		}
		if ended != nil {
			t.save(ended...)
		}
	})
}

// owedOf is what is left of a claim when its task is gone.
func (x *Index) owedOf(claim ledger.Claim) []ledger.Device {
	owed := slices.Clone(claim.Devices)
	for i := range owed {
		d := &owed[i]
		x.adoptLegacyID(d)
		// A plug-in may have seen the card only since it was claimed.
		if card, present := x.find(d.ID); present && !d.Releasing {
			d.Release = slices.Concat(card.Releasers, slices.DeleteFunc(slices.Clone(d.Release), func(name string) bool {
				return slices.Contains(card.Releasers, name)
			}))
		}
		d.Keys = nil
		d.Releasing = true
	}
	return slices.DeleteFunc(owed, settled)
}

// adoptLegacyID gives a device of an earlier release's claim the id that its card has
// here, so that the release steps are not run on a lookalike.
func (x *Index) adoptLegacyID(d *ledger.Device) {
	if c, present := x.find(d.ID); present && c.Port == d.Port {
		return
	}
	cards := slices.DeleteFunc(x.legacyMatches(*d), func(c *device.Card) bool { return c.Port != d.Port })
	if len(cards) == 1 {
		d.ID, d.Card, d.OldIDs = cards[0].ID, cards[0].Fingerprint, naming.LegacyIDs(cards[0])
	}
}

func settled(d ledger.Device) bool { return len(d.Release) == 0 && !d.Preparing }

// dropIfSettled takes the claim out of the table if it owes nothing. The caller holds the lock, and saves.
func (c *Claim) dropIfSettled() (owes bool) {
	t := c.table
	c.owed = slices.DeleteFunc(c.owed, settled)
	if len(c.owed) == 0 {
		t.claims = slices.DeleteFunc(t.claims, func(other *Claim) bool { return other == c })
	}
	return len(c.owed) > 0
}

// keepReleasing starts with a pause, which may be zero.
func (c *Claim) keepReleasing(pause time.Duration) {
	m := c.table.monitor
	for wake.Sleep(m.Context, pause) && m.WaitUntil(m.Context, func() bool { return len(c.due()) > 0 }) {
		owes, err := c.tryReleasing()
		if !owes {
			return
		} else if err != nil {
			pause = min(cmp.Or(2*pause, firstReleaseRetry), lastReleaseRetry)
		}
	}
}

// due returns the cards that await release and are plugged in, as they are now:
// an unplugged card's path may lead to another. The caller holds the lock.
func (c *Claim) due() (cards []device.Card) {
	index := c.table.currentIndex()
	for _, d := range c.owed {
		if card, present := index.find(d.ID); present && !card.Waiting {
			card.Releasers = d.Release
			cards = append(cards, card)
		}
	}
	return cards
}

func (c *Claim) tryReleasing() (owes bool, err error) {
	m := c.table.monitor
	m.Lock()
	cards := c.due()
	m.Unlock()
	owes = true
	for _, card := range cards {
		ctx, unlock, failure := c.lockSteps(m.Context, card.ID)
		locked := failure == nil
		for len(card.Releasers) > 0 && failure == nil {
			if _, failure = c.callStep(ctx, card.Releasers[0], card, release); failure == nil {
				card.Releasers = card.Releasers[1:]
			}
		}
		m.UpdateOnly(monitor.Claims, func() {
			d := &c.owed[slices.IndexFunc(c.owed, func(d ledger.Device) bool { return d.ID == card.ID })]
			d.Release = card.Releasers
			d.Preparing = d.Preparing && !locked
			if failure != nil {
				d.Failure = failure.Error()
				err = errors.Join(err, fmt.Errorf("the release of %s failed: %w", card.ID, failure))
			}
			owes = c.dropIfSettled()
			c.table.save(c)
		})
		unlock()
	}
	return owes, err
}
