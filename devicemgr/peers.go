package devicemgr

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/devicemgr/internal/ledger"
)

// reapTimeout bounds one attempt, so that what is in the way gets reported.
const reapTimeout = 5 * time.Second

// unwritable withholds devices as a claim that cannot be read does, but hides none.
const unwritable = "the ledger cannot be written"

// reaping is the state of clearing up after one dead peer.
type reaping struct {
	underWay bool
	// err is why the last attempt failed.
	err error
}

// checkPeers reads the ledger and starts reaping the dead. It returns a channel
// for each attempt, which is closed at its end.
func (r *Registry) checkPeers() (attempts []<-chan struct{}) {
	poke(r.state.hints)
	var removed bool
	r.update(func() {
		before := r.host
		r.readHost()
		removed = errors.Is(r.host.Err, ledger.ErrRemoved)
		for _, f := range r.chain {
			if r.hasUnrecordedTwins(f) || f.source != nil && !maps.Equal(before.Twins, r.host.Twins) {
				f.hint()
			}
		}
		if r.unsaved != nil {
			_ = r.save() // reported through unsaved
		}
		maps.DeleteFunc(r.reaping, func(name string, state reaping) bool {
			return !state.underWay && !slices.ContainsFunc(r.host.Peers, func(p ledger.Peer) bool { return p.Name == name })
		})
		for _, peer := range r.host.Peers {
			if state := r.reaping[peer.Name]; peer.Dead && r.reap != nil && !state.underWay {
				r.reaping[peer.Name] = reaping{underWay: true, err: state.err}
				done := make(chan struct{})
				attempts = append(attempts, done)
				r.workers.Go(func() {
					defer close(done)
					r.reapPeer(peer)
				})
			}
		}
	})
	if removed {
		_ = r.transact(r.ctx, func() error { return nil }) // the next check tries again
	}
	return attempts
}

// reapPeer takes the steps that the peer would have: its claims leave the
// ledger only after its tasks are gone and its devices released.
func (r *Registry) reapPeer(peer ledger.Peer) {
	ctx, cancel := context.WithTimeout(r.ctx, reapTimeout)
	defer cancel()
	err := r.reap(ctx, peer.Ref)
	if err == nil {
		err = r.transact(r.ctx, func() error { return r.succeed(peer.Name) })
	}
	r.update(func() {
		r.reaping[peer.Name] = reaping{err: err}
		r.readHost()
	})
}

// succeed takes over the release steps that a dead peer still owed, and removes
// it. It runs inside transact, so that only one registry does.
func (r *Registry) succeed(name string) error {
	i := slices.IndexFunc(r.host.Peers, func(p ledger.Peer) bool { return p.Name == name })
	if i < 0 {
		return nil
	}
	var inherited []*Claim
	s := r.survey()
	for _, claim := range r.host.Peers[i].Claims {
		if owed := owedOf(claim, s); len(owed) > 0 {
			inherited = append(inherited, &Claim{registry: r, holder: claim.Holder, owed: owed})
		}
	}
	if err := r.add(inherited); err != nil {
		return err
	}
	for _, c := range inherited {
		r.workers.Go(func() { c.keepReleasing(0) })
	}
	return r.ledger.Remove(r.host.Peers[i])
}

// hasBusyPeers reports whether the ledger must be polled: a death changes no
// file, so no event tells of it.
func (r *Registry) hasBusyPeers() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unsaved != nil || r.host.Err != nil || slices.ContainsFunc(r.chain, r.hasUnrecordedTwins) ||
		slices.ContainsFunc(r.host.Peers, func(p ledger.Peer) bool { return len(p.Claims) > 0 || p.Err != nil || p.Dead })
}

func (r *Registry) surveyPeers(s *survey) {
	if r.unsaved != nil {
		s.blind = unwritable
	}
	if err := r.host.Err; err != nil {
		s.blind = "the ledger cannot be read"
		s.addProblem("ledger", err.Error())
	}
	for _, message := range r.host.Problems {
		s.addProblem("ledger", message)
	}
	for _, peer := range r.host.Peers {
		if peer.Err != nil {
			s.blind = "another executor's claims cannot be read"
			s.addProblem("ledger", peer.Err.Error())
		}
		var doubt string
		if peer.Dead {
			doubt = "its executor has died, and no other has yet made sure that the task is gone"
		}
		if err := r.reaping[peer.Name].err; err != nil {
			s.addProblem("ledger", fmt.Sprintf(
				"cannot clear up after a dead executor: %v; once its tasks are gone, remove %s.*", err, peer.Path))
		}
		for _, claim := range peer.Claims {
			s.addClaim(claim, nil, doubt)
		}
	}
}
