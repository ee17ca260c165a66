package queue

import (
	"maps"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/scheduler/fairshare"
)

const (
	// maxDepth is how many kinds of one line may have to wait in a pass before the rest are
	// left for later, so that no queue slows the others down. As many again are for the
	// unmet ones, which no agent could run. Those take turns.
	maxDepth = 100
	// While the fleet has no news, a pass is repeated only after a rest for each kind that it has tried.
	restPerTry, longestRest = 10 * time.Millisecond, 10 * time.Second
	// News with no offer can change reasons, but launches nothing. On a large cluster it comes all
	// the time, so it is taken in only after a lull for each agent of each try. A short lull is skipped.
	lullPerAgent, shortestLull, longestLull = time.Microsecond, 50 * time.Millisecond, time.Second

	behindReason = "its user has many jobs ahead of it"
)

// placer decides in which rounds the waiting jobs are tried, and remembers the results.
type placer struct {
	promoter fairshare.Promoter
	// passes counts them.
	passes int
	// The next full pass is due when the fleet's revision is another, or at that time.
	fleetRevision int
	due           time.Time
	// lullEnd is until when only an offer counts as news.
	lullEnd time.Time
	// unfinished is true if the last pass has made way for kinds that have not been tried.
	unfinished bool
	// wantsOffers is true if the fleet has made a job wait since the last full pass began.
	wantsOffers bool
	// reached are the kinds to which the last pass has come.
	reached []*kind
	// promoted and ranked are the order of the queue after that pass.
	promoted []*job
	ranked   []*line
}

// place makes a full pass over the waiting jobs if anything may have changed for them.
// Else it tries only what is new, or nothing.
func (p *placer) place(t *table, policy config.Policy, l *lifecycle) {
	l.placeOrphans()
	w := &t.waiting
	hasNews := l.fleet.Revision() != p.fleetRevision && (!time.Now().Before(p.lullEnd) || l.fleet.HasOffers())
	full := hasNews || w.disturbed || !time.Now().Before(p.due)
	if full || p.unfinished || slices.ContainsFunc(w.fresh, isWithinDepth) {
		p.run(newPass(p, l, policy, full))
	}
	if p.wantsOffers {
		l.fleet.WantOffers()
	}
	for _, k := range w.fresh {
		if !k.tried && len(k.jobs) > 0 {
			t.judge(k, verdict{reason: behindReason})
		}
	}
	w.fresh, w.disturbed = nil, false
}

func isWithinDepth(k *kind) bool {
	possible := k.line.possible
	return len(k.jobs) > 0 && (len(possible) <= maxDepth || byFirstJob(k, possible[maxDepth]) < 0)
}

func (p *placer) run(s *pass) {
	t := s.table
	p.passes++
	p.unfinished = false
	p.wantsOffers = p.wantsOffers && !s.full
	p.promoted = nil
	for _, id := range p.promoter.Promote(t.candidates(), s.policy.PromoteAfter) {
		if j := t.live[id]; !s.visit(j) {
			p.promoted = append(p.promoted, j)
		}
	}
	s.visitLines()

	for _, k := range p.reached {
		if k.pass != p.passes && !k.unmet {
			t.judge(k, verdict{reason: behindReason})
		}
	}
	p.reached = s.reached
	t.waiting.prune()
	p.ranked = slices.SortedFunc(maps.Values(t.waiting.lines), func(a, b *line) int {
		return s.loads.Compare(&a.jobs[0].Job, &b.jobs[0].Job, s.policy)
	})
	for i, l := range p.ranked {
		l.rank = i + 1
	}
	if s.full {
		p.fleetRevision = s.lifecycle.fleet.Revision()
		p.due = time.Now().Add(min(time.Duration(s.tries)*restPerTry, longestRest))
		p.lullEnd = time.Now().Add(lull(s.tries, s.lifecycle.fleet.Size()))
	}
	if s.reclaiming {
		p.due = time.Time{}
	}
}

func lull(tries, agents int) time.Duration {
	d := time.Duration(tries*agents) * lullPerAgent
	if d < shortestLull {
		return 0
	}
	return min(d, longestLull)
}
