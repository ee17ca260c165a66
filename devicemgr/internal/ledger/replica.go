package ledger

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/hotbay/hotbay/devicemgr/internal/monitor"
)

// Replica is a registry's copy of the ledger: the latest view of what others have
// written, and its own claims. It reads the ledger again at the start of a transaction
// and after each shared write, so no caller has to. The monitor's lock guards it.
type Replica struct {
	*Ledger
	// OnRead is told of each new view.
	OnRead func(View)

	monitor *monitor.Monitor
	view    View
	own     []*Record
	// unsaved is why the ledger lags behind own, which errs on the safe side.
	unsaved error
	version uint64
}

// NewReplica returns a replica that has read nothing yet.
func NewReplica(l *Ledger, m *monitor.Monitor) *Replica { return &Replica{Ledger: l, monitor: m} }

// View returns the latest view.
func (r *Replica) View() View { return r.view }

// Version differs whenever some claim on the host may.
func (r *Replica) Version() uint64 { return r.version }

// Refresh reads what other processes have written.
func (r *Replica) Refresh() {
	before, now := r.view, r.Read()
	if reflect.DeepEqual(before.Peers, now.Peers) {
		now.Peers = before.Peers // an index knows a claim by its address
	} else {
		r.version++
	}
	r.view = now
	before.Peers, now.Peers = nil, nil
	if !reflect.DeepEqual(before, now) {
		r.monitor.Widen(monitor.Anything)
	}
	r.OnRead(r.view)
}

// Transact makes a change that takes something. It takes both locks, and change
// sees every other registry's claims as they are now. It may change claims, and call Modify.
func (r *Replica) Transact(ctx context.Context, change func() error) error {
	unlock, err := r.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	return r.TransactLocked(change)
}

// TransactLocked is Transact for a caller that holds the ledger's lock. If someone
// has removed this registry from the ledger, its claims are put back first.
func (r *Replica) TransactLocked(change func() error) (err error) {
	r.monitor.UpdateOnly(monitor.Claims, func() {
		r.Refresh()
		if errors.Is(r.view.Err, ErrRemoved) && r.Enrol() == nil {
			r.Save(r.own)
			r.Refresh()
		}
		err = change()
	})
	return err
}

// Save replaces this registry's claims. If the write fails, Problems says so and
// Flush tries again.
func (r *Replica) Save(claims []*Record) {
	r.version++
	r.own = claims
	r.unsaved = r.Write(claims...)
}

// Commit is Save for claims that count only if they are written.
func (r *Replica) Commit(claims []*Record) error {
	r.version++
	r.unsaved = r.Write(claims...)
	if r.unsaved == nil {
		r.own = claims
	}
	return r.unsaved
}

// Unsaved is why the last write of the claims failed, or nil.
func (r *Replica) Unsaved() error { return r.unsaved }

// Flush writes the claims if the last write failed.
func (r *Replica) Flush() error {
	if r.unsaved == nil {
		return nil
	}
	return r.Commit(r.own)
}

// Modify makes a write other than of this registry's claims, inside a transaction.
func (r *Replica) Modify(write func(*Ledger) error) error {
	r.monitor.Widen(monitor.Anything)
	defer r.Refresh()
	return write(r.Ledger)
}

// Leave closes the ledger. Claims that are left stay in it, for a peer to reap.
func (r *Replica) Leave() error { return r.Close(len(r.own) == 0) }

// HeldPorts has every device id that is held on the host, with the port of its card.
func (r *Replica) HeldPorts() map[string]string {
	var claims []Claim
	for _, record := range r.own {
		claims = append(claims, record.Claim)
	}
	ports := map[string]string{}
	for _, peer := range r.view.Peers {
		claims = append(claims, peer.Claims...)
	}
	for _, claim := range slices.Backward(claims) { // the first holder decides
		for _, d := range claim.Devices {
			ports[d.ID] = d.Port
		}
	}
	return ports
}

// Incomplete is why some claims on the host cannot be known, or "".
func (r *Replica) Incomplete() string {
	if slices.ContainsFunc(r.view.Peers, func(p Peer) bool { return p.Err != nil }) {
		return "another executor's claims cannot be read"
	} else if r.view.Err != nil {
		return "the ledger cannot be read"
	}
	return ""
}

// Fault is why nothing may be granted, or "".
func (r *Replica) Fault() string {
	if reason := r.Incomplete(); reason != "" || r.unsaved == nil {
		return reason
	}
	return "the ledger cannot be written"
}

// NeedsPolling reports whether a change that causes no event could matter now, such
// as the death of a peer.
func (r *Replica) NeedsPolling() bool {
	return r.Fault() != "" || slices.ContainsFunc(r.view.Peers, func(p Peer) bool { return len(p.Claims) > 0 || p.Dead })
}

// Problems are for the operator. Some may be nil.
func (r *Replica) Problems() []error {
	problems := append([]error{r.unsaved, r.view.Err}, r.view.Problems...)
	for _, peer := range r.view.Peers {
		problems = append(problems, peer.Err)
	}
	return problems
}
