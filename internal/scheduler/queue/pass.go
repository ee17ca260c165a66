package queue

import (
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/fairshare"
	"github.com/hotbay/hotbay/internal/scheduler/quota"
)

// pass is one walk over the waiting jobs, in the order of fair share.
type pass struct {
	placer    *placer
	lifecycle *lifecycle
	table     *table
	policy    config.Policy
	// full is false if the fleet has no news. Of the kinds that have been tried, the pass then
	// tries again only those for which room or quota is kept, since that lasts for one round.
	full bool
	// loads and tally have the jobs that run, and those that the pass has placed. endless has
	// those of them that are not expected to end.
	loads          fairshare.Loads
	tally, endless quota.Tally
	// claims are those of the jobs that have had to wait.
	claims quota.Claims
	// noRoom is set if the store can take no more.
	noRoom error

	reached []*kind
	// tries counts the kinds that have had to wait.
	tries int
	// reclaiming is true if borrowers are making way for a job, which the fleet must then see in every round.
	reclaiming bool
}

func newPass(p *placer, l *lifecycle, policy config.Policy, full bool) *pass {
	s := &pass{placer: p, lifecycle: l, table: l.table, policy: policy, full: full, tally: quota.Tally{}, endless: quota.Tally{}, claims: quota.Claims{}}
	if len(l.table.waiting.lines) == 0 {
		return s
	}
	s.noRoom = l.table.store.CheckRoom()
	s.loads = l.table.Usage.Loads(policy.HalfLife)
	for _, j := range l.table.active {
		if j.hasTask() || j.Adoption != nil {
			s.count(j)
		}
		if end, known := j.deadline(); known {
			l.fleet.SetDeadline(j.attempt().Task, end)
		}
	}
	return s
}

func (s *pass) count(j *job) {
	s.loads.Add(&j.Job)
	s.tally.Add(&j.Request)
	if j.isEndless() {
		s.endless.Add(&j.Request)
		s.lifecycle.fleet.SetEndless(j.attempt().Task)
	}
}

func (s *pass) visitLines() {
	var cursors []*cursor
	for _, l := range s.table.waiting.lines {
		c := &cursor{line: l, unmetLeft: maxDepth, possibleLeft: maxDepth}
		if !s.full {
			c.unmetLeft = 0
		}
		c.seek()
		cursors = append(cursors, c)
	}
	for c := range fairshare.Turns(s.loads, cursors, s.policy) {
		// No rank changes until a job is placed.
		for served := false; !served && c.head != nil; c.seek() {
			j, wasUnmet := c.head, c.head.kind.unmet
			c.at = j.turn
			if served = s.visit(j); !served {
				c.spend(wasUnmet)
			}
		}
	}
	for _, c := range cursors {
		if s.full && (c.unmetLeft > 0 || firstAfter(c.line.unmet, c.line.lastUnmet) == nil) {
			c.line.lastUnmet = turn{}
		}
	}
}

// visit tries a job, unless its kind is known to wait. It returns true if the job has had its turn.
func (s *pass) visit(j *job) (served bool) {
	k := j.kind
	if k.pass == s.placer.passes {
		return false
	}
	if s.full || !k.tried || k.earmarked != nil || k.claimsQuota {
		v, waits := s.try(j)
		if !waits {
			s.placer.promoter.Served(j.User, j.ID)
			return true
		}
		k = j.kind // a job that reclaims has moved to one of its own
		s.tries++
		s.placer.unfinished = s.placer.unfinished || v.unmet && !k.unmet
		s.table.judge(k, v)
	}
	k.pass = s.placer.passes
	s.reached = append(s.reached, k)
	return false
}

// try launches the job, or says why it waits. It may also end the job.
func (s *pass) try(j *job) (_ verdict, waits bool) {
	l, avoided := s.lifecycle, j.kind.avoided
	if s.noRoom != nil {
		return verdict{tried: true, reason: s.noRoom.Error()}, true
	}
	if v, over := s.checkQuota(j); over {
		return v, true
	}
	next := j
	if j.Array != nil {
		if next = l.table.nextPoint(j); next == nil {
			return verdict{}, false
		}
	}
	wait := l.launch(next, avoided)
	if wait == nil {
		if next.hasTask() {
			s.count(next)
		}
		return verdict{}, false
	}

	s.placer.wantsOffers = true
	v := verdict{tried: true, reason: wait.Reason, unmet: wait.Unmet}
	if start, earmarked := l.fleet.Earmark(next.task.ID); earmarked {
		v.earmarked, v.start = j, start
		s.claims.Add(&j.Job, s.tally, s.policy)
	}
	switch {
	case wait.Reclaiming: // those like it each need a reclaim of their own
		s.reclaiming = true
		s.tally.Add(&j.Request) // so that nobody is preempted for a job that would then be over quota
		if !j.reclaiming {
			j.reclaiming = true
			s.table.file(j)
		}
	case !wait.Unmet || len(avoided) == 0:
	case len(j.givenUp()) == len(avoided):
		l.end(j, jobs.Failed, j.backoff.cause, j.backoff.message+"; no other agent could run it")
		return verdict{}, false
	default:
		v.reason, v.unmet = "each agent that fits has just failed it, and gets a pause", false
	}
	return v, true
}

// checkQuota has a job that is over quota claim what it lacks, if the end of other jobs would let it run.
func (s *pass) checkQuota(j *job) (_ verdict, over bool) {
	v := verdict{tried: true, overQuota: true}
	err := s.tally.Check(&j.Request, s.policy)
	if err != nil {
		v.claimsQuota = s.claims.AddExceeded(&j.Job, s.tally, s.policy, func() bool {
			return s.endless.Check(&j.Request, s.policy) == nil && s.lifecycle.fleet.FitsWhenIdle(j.Task(""))
		})
	} else if err = s.claims.Check(&j.Request, s.tally, s.policy); err == nil {
		return verdict{}, false
	}
	v.reason = err.Error()
	return v, true
}

// cursor walks over the first jobs of a line's kinds.
type cursor struct {
	line *line
	// at is the turn of the last job visited, and head the next job, or nil.
	at   turn
	head *job
	// These say how many more kinds may have to wait.
	possibleLeft, unmetLeft int
}

// Head implements [fairshare.Line].
func (c *cursor) Head() *jobs.Job {
	if c.head == nil {
		return nil
	}
	return &c.head.Job
}

func (c *cursor) seek() {
	c.head = nil
	if c.possibleLeft > 0 {
		c.head = firstAfter(c.line.possible, c.at)
	}
	if c.unmetLeft == 0 {
		return
	}
	from := c.at
	if from.compare(c.line.lastUnmet) < 0 {
		from = c.line.lastUnmet
	}
	if unmet := firstAfter(c.line.unmet, from); unmet != nil && (c.head == nil || byTurn(unmet, c.head) < 0) {
		c.head = unmet
	}
}

// spend counts a kind that has had to wait.
func (c *cursor) spend(wasUnmet bool) {
	if wasUnmet {
		c.unmetLeft--
		c.line.lastUnmet = c.at
	} else {
		c.possibleLeft--
	}
}
