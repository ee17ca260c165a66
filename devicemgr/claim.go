package devicemgr

import (
	"context"
	"slices"
	"time"

	"github.com/hotbay/hotbay/devicemgr/internal/claims"
	"github.com/hotbay/hotbay/devicemgr/internal/device"
	"github.com/hotbay/hotbay/devicemgr/internal/reservations"
)

// ErrPrepare means that a device could not be made ready.
var ErrPrepare = claims.ErrPrepare

// Claim is one task's hold on its devices. It lasts, through any unplug, until
// it is released.
type Claim struct {
	registry *Registry
	inner    *claims.Claim
	// tenantID is "" unless the task is best-effort.
	tenantID string
	evicted  chan Eviction
}

// Grant is what the holder of a device may open now.
type Grant struct {
	ID string
	// Name is "" for a device that has none.
	Name  string
	Nodes []Node
	// Parts are names that some of the nodes have, or will have when they come.
	Parts []string
	// Away is true while the device is unplugged. It comes back only if
	// ReplugWait is not zero. Keeping to that time is up to the holder.
	Away bool
	// ReplugWait is from its request or its class. It is at least 30 s during prepare
	// steps, and has no limit while Switched is true.
	ReplugWait time.Duration
	// Returned is true once it has been away and come back.
	Returned bool
	// Switched is true while [Upkeep.Power] has it off, and for 30 s after.
	Switched bool
}

// Eviction tells a best-effort task to go.
type Eviction struct {
	// Reservation is an id, and Reason a sentence that names it.
	Reservation, Reason string
	// By is when the task must be killed, if it has not left.
	By time.Time
}

func newClaim(r *Registry, want Want) *Claim {
	c := &Claim{registry: r, inner: r.claims.New(want.Holder, want.Offered), evicted: make(chan Eviction, 1)}
	c.inner.OnEvict = func(eviction reservations.Eviction) {
		select {
		case <-c.evicted: // one that was not read is out of date
		default:
		}
		c.evicted <- Eviction(eviction)
	}
	return c
}

// Prepare runs the prepare steps of the claim's devices, and returns the
// variables that the task should have. Call it once, and then Sync, whose
// grants will include the shared nodes and those that the steps have added. After
// a step that has power-cycled its device, it waits for the device to come back.
func (c *Claim) Prepare(ctx context.Context) (map[string]string, error) { return c.inner.Prepare(ctx) }

// Abandon has Prepare start no further step. Unlike the end of its ctx, it lets one finish.
func (c *Claim) Abandon() { c.inner.Abandoned.Store(true) }

// Changed is signalled when Sync has something to do.
func (c *Claim) Changed() <-chan struct{} { return c.inner.Changed }

// Sync brings the claim in line with the hardware, calls apply with the grants
// that are to be enforced, and returns them. Call it before the task starts and
// whenever Changed is signalled, from one goroutine at a time.
//
// A node leaves the ledger only after apply has revoked it, and enters the
// ledger before apply grants it. Revoking waits for nobody.
func (c *Claim) Sync(ctx context.Context, apply func([]Grant) error) ([]Grant, error) {
	enforce := func(held []claims.Held) error { return apply(grantsOf(held)) }
	held, err := c.inner.Sync(ctx, enforce)
	isUnplugged := func(h claims.Held) bool { return h.Away && !h.Switched }
	if err == nil && slices.ContainsFunc(held, isUnplugged) && c.registry.Upkeep().CanSwitch(c) {
		// The unplug may have overtaken another process's record of the switching.
		reading, cancel := context.WithTimeout(ctx, rescanTimeout)
		defer cancel()
		_ = c.registry.state.Read(reading) // reports show a stall
		held, err = c.inner.Sync(ctx, enforce)
	}
	if err != nil && held == nil {
		return nil, err
	}
	return grantsOf(held), err
}

// Grants are as of the latest Sync, or as they were claimed.
func (c *Claim) Grants() []Grant { return grantsOf(c.inner.Held()) }

func grantsOf(held []claims.Held) []Grant {
	grants := make([]Grant, len(held))
	for i, h := range held {
		grants[i] = Grant{
			ID: h.Card.ID, Name: h.Card.GivenName, Parts: h.Card.Parts,
			Away: h.Away, ReplugWait: h.Wait(), Returned: h.Returned, Switched: h.Switched,
		}
		for _, n := range h.Card.DevNodes {
			grants[i].Nodes = append(grants[i].Nodes, Node(n))
		}
	}
	return grants
}

// Rescan scans the sources of the claim's devices, so that a Sync after it
// knows of an unplug whose event is still on its way. A [Confirmer] reads only those devices.
func (c *Claim) Rescan(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, rescanTimeout)
	defer cancel()
	inDoubt := map[*device.Origin]bool{}
	for _, h := range c.inner.Held() {
		if h.Away || !c.registry.chain.Confirms(ctx, h.Card) {
			inDoubt[h.Card.Origin] = true
		}
	}
	c.registry.chain.Rescan(ctx, rescanTimeout, func(o *device.Origin, _ bool) bool { return o.Class != "" && inDoubt[o] })
}

// Quarantine shows the claim's devices as unhealthy until it is released.
func (c *Claim) Quarantine(reason string) { c.inner.Quarantine(reason) }

// Release runs the release steps of the claim's devices, and frees each whose
// steps succeed. Call it once, when no process can still have one of them open.
//
// The registry keeps the others, and goes on trying: with back-off for one that
// failed, which is unhealthy meanwhile, and for one that is unplugged when it
// comes back. If the registry closes first, the next takes over. The error is
// that of the first try.
func (c *Claim) Release() error { return c.inner.Release() }

// Loan returns the ids of the reservations that the claim's task borrows from, and
// the least time that any of them would give it to go.
func (c *Claim) Loan() (ids []string, maxWait time.Duration) {
	r := c.registry
	r.monitor.Lock()
	defer r.monitor.Unlock()
	return reservations.Loan(r.report, r.builder.gates.lender(), c.tenantID)
}

// Evicted delivers an eviction, and another whenever the time that is left shrinks.
func (c *Claim) Evicted() <-chan Eviction { return c.evicted }
