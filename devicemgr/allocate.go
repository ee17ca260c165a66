package devicemgr

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/claims"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/discovery"
	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
	"github.com/hotbay/hotbay/devicemgr/internal/statedir"
	"github.com/hotbay/hotbay/internal/leaf/lane"
)

// rescanTimeout is how long a task waits for a second scan of the hardware.
const rescanTimeout = time.Second

// ErrUnknownClass means that a request names a class that the host does not know.
var ErrUnknownClass = discovery.ErrUnknownClass

// Want is what one task asks for.
type Want struct {
	Holder   api.Holder
	Requests []api.Request
	// Granted, if set, gives each device's state in Slurm, in place of the latest poll,
	// for all the wants of this claim. It frees what Slurm has allocated to them.
	Granted api.StateFunc
	// Offered are the classes that the task has among its resources in Mesos. For
	// all the wants of this claim, their devices in state [api.Mesos] count as free.
	Offered []string
	// ForCheck marks the claim for a device's [Check], which has no other want. Neither
	// that check, nor a reservation, nor Mesos keeps the device from it.
	ForCheck bool

	Claimant api.Claimant
	// CPUs and Mem are what a best-effort task would give up. Unfenced is true if it
	// runs on what Slurm lends.
	CPUs, Mem float64
	Unfenced  bool
}

// Claim claims devices for all the wants or for none, and returns a claim for
// each. The error wraps [api.ErrUnavailable] or [api.ErrReserved] if a later try could succeed.
func (r *Registry) Claim(ctx context.Context, wants ...Want) ([]*Claim, error) {
	if r.ledger.IsObserver() {
		return nil, errors.New("devicemgr: an observer cannot claim")
	}
	all := make([]*Claim, len(wants))
	for i, want := range wants {
		all[i] = newClaim(r, want)
	}
	switch err := r.allocate(ctx, all, wants); {
	case errors.Is(err, ledger.ErrBusy), errors.Is(err, lane.ErrStalled):
		return nil, fmt.Errorf("%w: %w", api.ErrUnavailable, err)
	case err != nil:
		return nil, err
	default:
		return all, nil
	}
}

func (r *Registry) allocate(ctx context.Context, all []*Claim, wants []Want) error {
	requests := slices.Concat(requestsOf(wants)...)
	if len(requests) == 0 && !slices.ContainsFunc(wants, func(w Want) bool { return w.Claimant.BestEffort }) {
		return r.admit(ctx, wants)
	}
	if err := r.chain.CheckClasses(requests); err != nil {
		return err
	}
	err := r.tryAllocating(ctx, all, wants)
	if !errors.Is(err, api.ErrUnavailable) {
		return err
	}
	// The framework may have heard of a new card before this process did. Plug-ins
	// are not run again, since they may be slow.
	r.chain.Rescan(ctx, rescanTimeout, func(o *device.Origin, retired bool) bool {
		return !retired && slices.ContainsFunc(requests, func(r api.Request) bool { return r.Class == o.Class })
	})
	return r.tryAllocating(ctx, all, wants)
}

// admit is allocate for tasks that leave no trace in the ledger.
func (r *Registry) admit(ctx context.Context, wants []Want) (err error) {
	if err := r.state.Read(ctx); err != nil {
		return err
	}
	var change statedir.Change
	r.monitor.Lock()
	if r.reservations.Any() {
		err = r.builder.snapshot(wants).admit(wants)
		change = r.reservations.EndReclaims(holdersOf(wants))
	}
	r.monitor.Unlock()
	if err == nil && change != nil {
		_ = r.state.Write(ctx, change) // a reclaim that could not be ended runs out
	}
	return err
}

func (r *Registry) tryAllocating(ctx context.Context, all []*Claim, wants []Want) error {
	var taken bool
	err := r.transactOnState(ctx, func() (statedir.Change, error) {
		err := r.take(all, wants)
		taken = err == nil
		return r.reservations.EndReclaims(holdersOf(wants)), err
	})
	if taken {
		return nil // a reclaim that could not be ended runs out
	}
	return err
}

// take fills the claims and records them. It runs in a transaction.
func (r *Registry) take(all []*Claim, wants []Want) error {
	if err := r.ledger.Flush(); err != nil {
		return err
	}
	_ = r.namer.RecordKeepers() // tried again; if the ledger cannot be written, Add says so
	s := r.builder.snapshot(wants)
	picks, err := s.choose(wants)
	if err != nil {
		return err
	}
	var filled []*claims.Claim
	for i, c := range all {
		var held []claims.Held
		for _, request := range wants[i].Requests {
			for _, id := range picks[0] {
				card := *s.card(id)
				card.DevNodes = slices.Clone(card.DevNodes) // or the claim would keep those of the whole scan in memory
				wait := cmp.Or(time.Duration(request.ReplugWait), r.upkeep.Classes[card.Class].ReplugWait)
				held = append(held, claims.Held{Card: card, ReplugWait: wait})
			}
			picks = picks[1:]
		}
		tenancy := newTenancy(wants[i])
		if tenancy != nil {
			c.tenantID = tenancy.ID
		}
		c.inner.Fill(held, tenancy)
		filled = append(filled, c.inner)
	}
	return r.claims.Add(filled)
}

// newTenancy is nil for a task that cannot be evicted.
func newTenancy(want Want) *ledger.Tenancy {
	if !want.Claimant.BestEffort {
		return nil
	}
	return &ledger.Tenancy{
		ID: strings.ToLower(rand.Text()[:12]), Claimant: want.Claimant, CPUs: want.CPUs, Mem: want.Mem, Unfenced: want.Unfenced,
		Since: time.Now().Truncate(time.Microsecond).UTC(),
	}
}

// AwaitAnswers returns when no plug-in that may have devices for the wants is still on its
// first run, or when ctx ends. If it has to wait, it first calls waiting with that plug-in.
func (r *Registry) AwaitAnswers(ctx context.Context, wants []Want, waiting func(plugin string)) {
	requests := slices.Concat(requestsOf(wants)...)
	r.monitor.Lock()
	slow := r.chain.Unanswered(requests)
	r.monitor.Unlock()
	if slow != "" {
		waiting(slow)
		r.monitor.WaitUntil(ctx, func() bool { return r.chain.Unanswered(requests) == "" })
	}
}

// Choose returns, for each request of the wants, the devices that Claim would give it now.
func (r *Registry) Choose(wants ...Want) ([][]api.Device, error) {
	if err := r.chain.CheckClasses(slices.Concat(requestsOf(wants)...)); err != nil {
		return nil, err
	}
	r.monitor.Lock()
	defer r.monitor.Unlock()
	s := r.builder.snapshot(wants)
	picks, err := s.choose(wants)
	chosen := make([][]api.Device, len(picks))
	for i, ids := range picks {
		for _, id := range ids {
			chosen[i] = append(chosen[i], s.describe(s.card(id)))
		}
	}
	return chosen, err
}

// Holders says who holds each device id on the host, also of those that are in
// no report because they are unplugged.
func (r *Registry) Holders() map[string][]api.Holder {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	return r.claims.NewIndex(new(discovery.Inventory)).AllHolders()
}

// Released succeeds if no process on the host, alive or dead, has a claim on any
// of these devices. A claim lasts until its release steps have succeeded.
func (r *Registry) Released(ctx context.Context, ids []string) error {
	return r.claims.Released(ctx, ids)
}

func requestsOf(wants []Want) (tasks [][]api.Request) {
	for _, want := range wants {
		tasks = append(tasks, want.Requests)
	}
	return tasks
}

func holdersOf(wants []Want) (tasks []api.Holder) {
	for _, want := range wants {
		tasks = append(tasks, want.Holder)
	}
	return tasks
}
