package devicemgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
)

const (
	firstReleaseRetry = time.Second
	lastReleaseRetry  = 5 * time.Minute
)

// Release runs the release steps of the claim's devices, and frees each whose
// steps succeed. Call it once, when no process can still have one of them open.
//
// The registry keeps the others, and goes on trying: with back-off for one that
// failed, which is unhealthy meanwhile, and for one that is unplugged when it
// comes back. If the registry closes first, the next takes over. The error is
// that of the first try.
func (c *Claim) Release() error {
	r := c.registry
	var owes bool
	r.update(func() {
		if slices.Contains(r.claims, c) {
			c.owed, c.held, c.stuck = owedOf(c.record(), r.survey()), nil, ""
			owes = c.saveOwed()
		}
	})
	if !owes {
		return nil
	}
	owes, err := c.tryReleasing()
	if owes && c.tenantID != "" {
		r.update(func() {
			c.tenancy = nil
			_ = r.save() // reported, and tried again
		})
	}
	if owes {
		r.workers.Go(func() { c.keepReleasing(firstReleaseRetry) })
	}
	return err
}

// owedOf is what is left of a claim when its task is gone.
func owedOf(claim ledger.Claim, s *survey) []ledger.Device {
	owed := slices.Clone(claim.Devices)
	for i := range owed {
		d := &owed[i]
		s.adoptOldID(d)
		// A plug-in may have seen the card only since it was claimed.
		if card, present := s.find(d.ID); present && !d.Releasing {
			d.Release = slices.Concat(card.releasers, slices.DeleteFunc(slices.Clone(d.Release), func(name string) bool {
				return slices.Contains(card.releasers, name)
			}))
		}
		d.Keys, d.Releasing = nil, true
	}
	return slices.DeleteFunc(owed, settled)
}

// adoptOldID gives a device of an earlier release's claim the id that its card has
// here, so that the release steps are not run on a lookalike.
func (s *survey) adoptOldID(d *ledger.Device) {
	if c, present := s.find(d.ID); present && c.port == d.Port {
		return
	}
	cards := slices.DeleteFunc(s.meantByOldRelease(*d), func(c card) bool { return c.port != d.Port })
	if len(cards) == 1 {
		d.ID, d.Card, d.OldIDs = cards[0].ID, cards[0].fingerprint, cards[0].oldIDs()
	}
}

func settled(d ledger.Device) bool { return len(d.Release) == 0 && !d.Preparing }

// saveOwed drops the claim if it owes nothing. The caller holds the lock.
func (c *Claim) saveOwed() (owes bool) {
	r := c.registry
	if c.owed = slices.DeleteFunc(c.owed, settled); len(c.owed) == 0 {
		r.claims = slices.DeleteFunc(r.claims, func(other *Claim) bool { return other == c })
	}
	_ = r.save() // reported, and tried again
	return len(c.owed) > 0
}

// keepReleasing starts with a pause, which may be zero.
func (c *Claim) keepReleasing(pause time.Duration) {
	r := c.registry
	for owes := true; owes && sleep(r.ctx, pause); {
		for updated, due := c.due(); len(due) == 0; updated, due = c.due() {
			select {
			case <-updated:
			case <-r.ctx.Done():
				return
			}
		}
		var err error
		if owes, err = c.tryReleasing(); err != nil {
			pause = min(cmp.Or(2*pause, firstReleaseRetry), lastReleaseRetry)
		}
	}
}

// due returns the cards that await release and are plugged in, as they are now:
// an unplugged card's path may lead to another.
func (c *Claim) due() (updated <-chan struct{}, cards []card) {
	r := c.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.survey()
	for _, d := range c.owed {
		if card, present := s.find(d.ID); present && !card.waiting {
			card.releasers = d.Release
			cards = append(cards, card)
		}
	}
	return r.updated, cards
}

func (c *Claim) tryReleasing() (owes bool, err error) {
	r := c.registry
	_, cards := c.due()
	owes = true
	for _, card := range cards {
		ctx, unlock, failure := r.lockSteps(r.ctx, card.ID)
		locked := failure == nil
		for len(card.releasers) > 0 && failure == nil {
			if failure = c.callStep(ctx, card.releasers[0], card, release); failure == nil {
				card.releasers = card.releasers[1:]
			}
		}
		r.update(func() {
			d := &c.owed[slices.IndexFunc(c.owed, func(d ledger.Device) bool { return d.ID == card.ID })]
			if d.Release, d.Preparing = card.releasers, d.Preparing && !locked; failure != nil {
				d.Failure = failure.Error()
				err = errors.Join(err, fmt.Errorf("the release of %s failed: %w", card.ID, failure))
			}
			owes = c.saveOwed()
		})
		unlock()
	}
	return owes, err
}

func release(ctx context.Context, plugin Plugin, use api.Use) error {
	if releaser, ok := plugin.(Releaser); ok {
		return releaser.Release(ctx, use)
	}
	return errors.New("it has no release step")
}

// Released succeeds if no process on the host, alive or dead, has a claim on any
// of these devices. A claim lasts until its release steps have succeeded.
func (r *Registry) Released(ctx context.Context, ids []string) error {
	// Without the lock, a claim could be missed on its way from the dead to an heir.
	return r.transact(ctx, func() error {
		s := r.survey()
		if s.blind != "" && s.blind != unwritable {
			return errors.New(s.blind)
		}
		for _, id := range ids {
			if holds := s.byID[id]; len(holds) > 0 {
				_, reason := holds[0].state("held by task " + holds[0].holder.Task)
				return fmt.Errorf("%s: %s", id, reason)
			}
		}
		return nil
	})
}
