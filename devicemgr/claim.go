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
	"github.com/hotbay/hotbay/devicemgr/internal/deeds"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/internal/leaf/lane"
)

// rescanPatience is how long a task waits for a second look at the hardware.
const rescanPatience = time.Second

// ErrUnknownClass means that a request names a class that the host does not know.
var ErrUnknownClass = errors.New("unknown device class")

// Want is what one task asks for.
type Want struct {
	Holder   api.Holder
	Requests []api.Request
	// Granted, if set, stands in for the verdict of [Registry.SetSlurm], for all
	// the wants of this claim. It frees what Slurm has allocated to them.
	Granted api.StateFunc
	// Offered are the classes that the task has among its resources in Mesos. For
	// all the wants of this claim, their devices in state [api.Mesos] count as free.
	Offered []string

	Claimant api.Claimant
	// CPUs and Mem are what a best-effort task would give up. Unfenced is true if it
	// runs on what Slurm lends.
	CPUs, Mem float64
	Unfenced  bool
}

// Claim is one task's hold on its devices. It lasts, through any unplug, until
// it is released.
type Claim struct {
	registry *Registry
	holder   api.Holder
	offered  []string
	changed  chan struct{}
	// tenantID is "" unless the task is best-effort.
	tenantID string
	evicted  chan Eviction

	// These are guarded by the registry's lock.
	held []held
	// owed replaces held once the task is gone: see Release.
	owed  []ledger.Device
	stuck string
	// tenancy lasts until the first try at a release is over. by is from its eviction.
	tenancy *ledger.Tenancy
	by      time.Time
}

// Claim claims devices for all the wants or for none, and returns a claim for
// each. The error wraps [api.ErrUnavailable] or [api.ErrReserved] if a later try could succeed.
func (r *Registry) Claim(ctx context.Context, wants ...Want) ([]*Claim, error) {
	if r.reap == nil {
		return nil, errors.New("devicemgr: an observer cannot claim")
	}
	claims := make([]*Claim, len(wants))
	for i, want := range wants {
		claims[i] = &Claim{registry: r, holder: want.Holder, offered: want.Offered, changed: make(chan struct{}, 1), evicted: make(chan Eviction, 1)}
	}
	all := slices.Concat(requestsOf(wants)...)
	if len(all) == 0 && !slices.ContainsFunc(wants, func(w Want) bool { return w.Claimant.BestEffort }) {
		if err := r.admit(ctx, wants); err != nil {
			return nil, orUnavailable(err)
		}
		return claims, nil
	}
	feeds, err := r.feedsFor(all)
	if err != nil {
		return nil, err
	}
	err = r.tryClaiming(ctx, claims, wants)
	if errors.Is(err, api.ErrUnavailable) {
		// The framework may have heard of a new card before this process did.
		rescan(ctx, rescanPatience, feeds)
		err = r.tryClaiming(ctx, claims, wants)
	}
	if err != nil {
		return nil, orUnavailable(err)
	}
	return claims, nil
}

// orUnavailable marks the errors that come of something being stuck for now.
func orUnavailable(err error) error {
	if errors.Is(err, ledger.ErrBusy) || errors.Is(err, lane.ErrStalled) {
		return fmt.Errorf("%w: %w", api.ErrUnavailable, err)
	}
	return err
}

func (r *Registry) tryClaiming(ctx context.Context, claims []*Claim, wants []Want) error {
	var taken bool
	err := r.transactOnState(ctx, func() (deedsChange, error) {
		err := r.take(claims, wants)
		taken = err == nil
		return r.arrival(wants), err
	})
	if taken {
		return nil // a reclaim that could not be ended runs out
	}
	return err
}

// admit is Claim for tasks that leave no trace in the ledger.
func (r *Registry) admit(ctx context.Context, wants []Want) (err error) {
	if err := r.state.read(ctx); err != nil {
		return err
	}
	r.mu.Lock()
	var arrival deedsChange
	if len(r.configured)+len(r.stored.deeds.Reservations)+len(r.stored.deeds.Unreadable) > 0 {
		err, arrival = r.survey().admit(wants), r.arrival(wants)
	}
	r.mu.Unlock()
	if err == nil && arrival != nil {
		_ = r.state.write(ctx, arrival) // a reclaim that could not be ended runs out
	}
	return err
}

// arrival ends the reclaims that the tasks were waiting for. The caller holds the lock.
func (r *Registry) arrival(wants []Want) deedsChange {
	var ended []string
	for _, want := range wants {
		ended = append(ended, reclaimsFor(want.Holder, r.stored.deeds.Reclaims)...)
	}
	if len(ended) == 0 {
		return nil
	}
	return func(folder deeds.Folder) error {
		folder.RemoveReclaims(ended)
		return nil
	}
}

// feedsFor returns the sources of the classes. It leaves out plug-ins, which
// may be slow.
func (r *Registry) feedsFor(requests []api.Request) ([]*feed, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var feeds []*feed
	for _, request := range requests {
		if _, known := r.classes[request.Class]; !known {
			return nil, r.unknownClass(request.Class)
		}
		if i := slices.IndexFunc(r.chain, func(f *feed) bool { return f.class == request.Class }); i >= 0 {
			feeds = append(feeds, r.chain[i])
		}
	}
	return feeds, nil
}

func (r *Registry) unknownClass(class string) error {
	for _, f := range r.chain {
		if f.source == nil && f.answer.before == nil && len(f.step.Classes) == 0 {
			return fmt.Errorf("%w: there is no class %q, but %s has never answered", api.ErrUnavailable, class, f.name)
		}
	}
	known := cmp.Or(strings.Join(slices.Sorted(maps.Keys(r.classes)), ", "), "none")
	return fmt.Errorf("%w %q: this host has %s", ErrUnknownClass, class, known)
}

// take fills the claims and records them. It runs inside transact.
func (r *Registry) take(claims []*Claim, wants []Want) error {
	if r.unsaved != nil && r.save() != nil {
		return r.unsaved
	}
	_ = r.recordKeepers() // tried again; if the ledger cannot be written, add says so
	s := r.survey()
	picks, err := s.choose(wants)
	if err != nil {
		return err
	}
	for i, c := range claims {
		for _, request := range wants[i].Requests {
			for _, id := range picks[0] {
				c.held = append(c.held, held{card: s.cards[id][0], wait: time.Duration(request.ReplugWait)})
			}
			picks = picks[1:]
		}
		if c.tenancy = newTenancy(wants[i]); c.tenancy != nil {
			c.tenantID = c.tenancy.ID
		}
	}
	return r.add(slices.DeleteFunc(slices.Clone(claims), func(c *Claim) bool { return len(c.held) == 0 && c.tenancy == nil }))
}

// add records claims, or else leaves everything as it was.
func (r *Registry) add(claims []*Claim) error {
	if len(claims) == 0 {
		return nil
	}
	before := r.claims
	r.claims = slices.Concat(before, claims)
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
	feeds := slices.DeleteFunc(c.feeds(), func(f *feed) bool { return f.source == nil })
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

func (c *Claim) feeds() []*feed {
	feeds := make([]*feed, len(c.held))
	for i, h := range c.held {
		feeds[i] = h.card.feed
	}
	return feeds
}

func (c *Claim) record() ledger.Claim {
	record := ledger.Claim{Holder: c.holder, Stuck: c.stuck, Tenancy: c.tenancy, Devices: slices.Clone(c.owed)}
	for _, h := range c.held {
		record.Devices = append(record.Devices, ledger.Device{
			ID: h.card.ID, Port: h.card.port, Card: h.card.fingerprint, OldIDs: h.card.oldIDs(),
			Keys: h.card.keys(), Shares: h.card.Shares, Release: h.card.releasers,
			Preparing: len(h.card.preparers) > 0 && !h.prepared, Prepared: h.prepared, Offered: slices.Contains(c.offered, h.card.Class),
		})
		if d := &record.Devices[len(record.Devices)-1]; c.tenancy != nil {
			d.Class = h.card.Class
			for _, n := range h.card.nodes {
				d.Nodes = append(d.Nodes, n.Path)
			}
		}
	}
	return record
}
