package queue

import (
	"cmp"
	"slices"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/fairshare"
)

// maxDepth is how many different requests of one user may fail in a round
// before the rest are left for later, so that no queue slows the others down.
// As many again are for the unmet ones, which no agent could run. Those take turns.
const maxDepth = 100

// placer decides which waiting jobs are tried in a round, and in what order.
type placer struct {
	promoter fairshare.Promoter
	// passes counts, for each user, the passes over their unmet jobs. One may take several rounds.
	passes map[string]int

	// waits has this round's failures by placement key: a job like one of them would fail too.
	waits map[string]*framework.Wait
	// depth and unmet count this round's tries, by user.
	depth, unmet map[string]int
}

// place tries the promoted jobs, and then the others in the order of fair share.
func (p *placer) place(t *table, policy config.Policy, l *lifecycle) {
	p.waits, p.depth, p.unmet = map[string]*framework.Wait{}, map[string]int{}, map[string]int{}
	loads := t.Usage.Loads(policy.HalfLife)
	var waiting []*jobs.Job
	for _, j := range t.live {
		switch {
		case j.Adoption != nil && j.State == jobs.Waiting: // it has had its turn
			loads.Add(&j.Job)
			l.placeOrphan(j)
		case j.State == jobs.Waiting:
			waiting = append(waiting, &j.Job)
		default:
			loads.Add(&j.Job)
		}
	}
	l.keepRoomForOrphans()
	try := func(next *jobs.Job) {
		p.try(t.live[next.ID], l)
		if next.State == jobs.Starting {
			loads.Add(next)
		}
	}
	for _, next := range p.promoter.Promote(waiting, policy.PromoteAfter) {
		try(next)
	}
	waiting = slices.DeleteFunc(waiting, func(j *jobs.Job) bool { return j.State != jobs.Waiting })
	for next := range loads.InOrder(waiting, policy) {
		try(next)
	}
	for user := range p.passes {
		if p.unmet[user] < maxDepth {
			p.passes[user]++
		}
	}
}

// try launches the job, unless that is known to fail or its user has had enough tries.
func (p *placer) try(j *job, l *lifecycle) {
	avoided := j.backoff.avoided(j.Retries)
	key := j.placementKey(avoided)
	wait := p.waits[key]
	switch {
	case wait != nil:
	case j.Unmet && (j.pass == p.pass(j.User) || p.unmet[j.User] >= maxDepth):
		return
	case !j.Unmet && p.depth[j.User] >= maxDepth:
		wait = &framework.Wait{Reason: "its user has many jobs ahead of it"}
	default:
		if wait = l.launch(j, avoided); wait == nil {
			return
		}
		if !wait.Reclaiming {
			p.waits[key] = wait
		}
		if j.Unmet {
			j.pass = p.pass(j.User)
			p.passes[j.User] = j.pass
			p.unmet[j.User]++
		} else {
			p.depth[j.User]++
		}
	}
	l.keepWaiting(j, wait, avoided)
}

// pass is the number of the user's current one, from 1.
func (p *placer) pass(user string) int { return cmp.Or(p.passes[user], 1) }
