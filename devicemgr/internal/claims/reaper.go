package claims

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
)

// reapTimeout bounds one attempt, so that what is in the way gets reported.
const reapTimeout = 5 * time.Second

// Reaper clears up after dead peers. Its callers hold the lock.
type Reaper struct {
	// heir takes over the release steps that they owe.
	heir *Table
	reap func(ctx context.Context, ref string) error
	// attempts are by the name of the peer.
	attempts map[string]attempt
}

type attempt struct {
	underWay bool
	// err is why the last one failed.
	err error
}

// NewReaper takes devicemgr.Options.Reap, or nil to reap nobody.
func NewReaper(heir *Table, reap func(context.Context, string) error) *Reaper {
	return &Reaper{heir: heir, reap: reap, attempts: map[string]attempt{}}
}

// Start begins an attempt for each dead peer that has none under way. It returns a
// channel for each, which is closed at its end.
func (r *Reaper) Start() (started []<-chan struct{}) {
	peers := r.heir.ledger.View().Peers
	maps.DeleteFunc(r.attempts, func(name string, a attempt) bool {
		return !a.underWay && !slices.ContainsFunc(peers, func(p ledger.Peer) bool { return p.Name == name })
	})
	for _, peer := range peers {
		if last := r.attempts[peer.Name]; peer.Dead && r.reap != nil && !last.underWay {
			r.attempts[peer.Name] = attempt{underWay: true, err: last.err}
			done := make(chan struct{})
			started = append(started, done)
			r.heir.monitor.Go(func() {
				defer close(done)
				r.reapPeer(peer)
			})
		}
	}
	return started
}

// reapPeer takes the steps that the peer would have: its claims leave the
// ledger only after its tasks are gone and its devices released.
func (r *Reaper) reapPeer(peer ledger.Peer) {
	m := r.heir.monitor
	ctx, cancel := context.WithTimeout(m.Context, reapTimeout)
	defer cancel()
	err := r.reap(ctx, peer.Ref)
	if err == nil {
		err = r.heir.ledger.Transact(m.Context, func() error { return r.heir.inherit(peer.Name) })
	}
	m.Update(func() { r.attempts[peer.Name] = attempt{err: err} })
}

// Problems are for the operator.
func (r *Reaper) Problems() (problems []error) {
	for _, peer := range r.heir.ledger.View().Peers {
		if err := r.attempts[peer.Name].err; err != nil {
			problems = append(problems, fmt.Errorf("cannot clear up after a dead executor: %w; once its tasks are gone, remove %s.*", err, peer.Path))
		}
	}
	return problems
}

// inherit takes over the release steps that a dead peer still owed, and removes
// it. It runs in a transaction, so that only one registry does.
func (t *Table) inherit(name string) error {
	peers := t.ledger.View().Peers
	i := slices.IndexFunc(peers, func(p ledger.Peer) bool { return p.Name == name })
	if i < 0 {
		return nil
	}
	var inherited []*Claim
	index := t.currentIndex()
	for _, claim := range peers[i].Claims {
		if owed := index.owedOf(claim); len(owed) > 0 {
			inherited = append(inherited, &Claim{table: t, holder: claim.Holder, owed: owed})
		}
	}
	if err := t.Add(inherited); err != nil {
		return err
	}
	for _, c := range inherited {
		t.monitor.Go(func() { c.keepReleasing(0) })
	}
	return t.ledger.Modify(func(l *ledger.Ledger) error { return l.Remove(peers[i]) })
}
