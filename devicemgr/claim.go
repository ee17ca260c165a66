package devicemgr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
)

// rescanPatience is how long a task waits for a second look at the hardware.
const rescanPatience = time.Second

// ErrUnknownClass means that a request names a class that is not configured.
var ErrUnknownClass = errors.New("unknown device class")

// Want is what one task asks for.
type Want struct {
	Holder   api.Holder
	Requests []api.Request
}

// Claim is one task's hold on its devices. It lasts, through any unplug, until
// it is released.
type Claim struct {
	registry *Registry
	holder   api.Holder
	changed  chan struct{}

	// These are guarded by the registry's lock.
	held  []held
	stuck string
}

// Claim claims devices for all the wants or for none, and returns a claim for
// each. The error wraps [api.ErrUnavailable] if a later try could succeed.
func (r *Registry) Claim(ctx context.Context, wants ...Want) ([]*Claim, error) {
	if r.reap == nil {
		return nil, errors.New("devicemgr: an observer cannot claim")
	}
	var requests []api.Request
	claims := make([]*Claim, len(wants))
	for i, want := range wants {
		requests = append(requests, want.Requests...)
		claims[i] = &Claim{registry: r, holder: want.Holder, changed: make(chan struct{}, 1)}
	}
	if len(requests) == 0 {
		return claims, nil
	}
	feeds, err := r.feedsFor(requests)
	if err != nil {
		return nil, err
	}
	take := func() error { return r.take(claims, wants, requests) }
	err = r.transact(ctx, take)
	if errors.Is(err, api.ErrUnavailable) {
		// The framework may have heard of a new card before this process did.
		rescan(ctx, rescanPatience, feeds)
		err = r.transact(ctx, take)
	}
	if errors.Is(err, ledger.ErrBusy) {
		err = fmt.Errorf("%w: %w", api.ErrUnavailable, err)
	}
	if err != nil {
		return nil, err
	}
	return claims, nil
}

func (r *Registry) feedsFor(requests []api.Request) ([]*feed, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var feeds []*feed
	for _, request := range requests {
		f := r.classes[request.Class]
		if f == nil {
			known := cmp.Or(strings.Join(slices.Sorted(maps.Keys(r.classes)), ", "), "none")
			return nil, fmt.Errorf("%w %q: this host's config has %s", ErrUnknownClass, request.Class, known)
		}
		feeds = append(feeds, f)
	}
	return feeds, nil
}

// take fills the claims and records them. It runs inside transact.
func (r *Registry) take(claims []*Claim, wants []Want, requests []api.Request) error {
	s := r.survey()
	picks, err := s.choose(requests)
	if err != nil {
		return err
	}
	before := r.claims
	for i, c := range claims {
		for _, request := range wants[i].Requests {
			for _, id := range picks[0] {
				c.held = append(c.held, held{id: id, card: s.cards[id][0], wait: time.Duration(request.ReplugWait)})
			}
			picks = picks[1:]
		}
		if len(c.held) > 0 {
			r.claims = append(r.claims, c)
		}
	}
	if err := r.save(); err != nil {
		r.claims = before
		return err
	}
	return nil
}

// Rescan takes a fresh look at the claim's devices, so that a Sync after it
// knows of an unplug whose event is still on its way.
func (c *Claim) Rescan(ctx context.Context) {
	c.registry.mu.Lock()
	feeds := c.feeds()
	c.registry.mu.Unlock()
	rescan(ctx, rescanPatience, feeds)
}

// Quarantine shows the claim's devices as unhealthy until it is released.
func (c *Claim) Quarantine(reason string) {
	c.registry.update(func() {
		c.stuck = reason
		_ = c.registry.save() // reported, and tried again
	})
}

// Release frees the devices. Call it only when no process can still have one
// of them open.
func (c *Claim) Release() {
	r := c.registry
	r.update(func() {
		if i := slices.Index(r.claims, c); i >= 0 {
			r.claims = slices.Delete(r.claims, i, i+1)
			_ = r.save() // reported, and tried again
		}
	})
}

func (c *Claim) feeds() []*feed {
	feeds := make([]*feed, len(c.held))
	for i, h := range c.held {
		feeds[i] = h.card.feed
	}
	return feeds
}

func (c *Claim) record() ledger.Claim {
	record := ledger.Claim{Holder: c.holder, Stuck: c.stuck}
	for _, h := range c.held {
		record.Devices = append(record.Devices, ledger.Device{ID: h.id, Port: h.card.Port, Keys: h.keys()})
	}
	return record
}
