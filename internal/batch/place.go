package batch

import (
	"cmp"
	"errors"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
)

// maxDepth is how many different requests of one user may fail in a round
// before the rest are left for later, so that no queue slows the others down.
// As many again are for those that no agent could run, which take turns.
const maxDepth = 100

// placing is one pass over the queue.
type placing struct {
	*Scheduler
	loads loads
	// waits are by placement key: a job like one that has failed would fail too.
	waits map[string]*framework.Wait
	// depth and unmet count the tries, by user.
	depth, unmet map[string]int
}

func (s *Scheduler) place() {
	policy := s.Policy()
	p := placing{s, loads{}, map[string]*framework.Wait{}, map[string]int{}, map[string]int{}}
	for h, u := range s.usage {
		p.loads[h] = u.now(policy.HalfLife)
	}
	var waiting []*record
	for _, r := range s.live {
		if r.State == jobs.Waiting {
			waiting = append(waiting, r)
		} else {
			p.loads.add(r)
		}
	}
	for _, r := range s.promoted(waiting, policy.PromoteAfter) {
		p.try(r)
	}
	waiting = slices.DeleteFunc(waiting, func(r *record) bool { return r.State != jobs.Waiting })
	for r := range p.loads.inTurn(waiting, policy) {
		p.try(r)
	}
	for user := range s.passes {
		if p.unmet[user] < maxDepth {
			s.passes[user]++
		}
	}
}

func (p placing) try(r *record) {
	avoided := r.backoff.avoided(r.Retries)
	key := r.placementKey(avoided)
	wait := p.waits[key]
	switch pass := cmp.Or(p.passes[r.User], 1); {
	case wait != nil:
	case r.Unmet && (r.passes == pass || p.unmet[r.User] >= maxDepth):
		return
	case !r.Unmet && p.depth[r.User] >= maxDepth:
		wait = &framework.Wait{Reason: "its user has many jobs ahead of it"}
	default:
		if wait = p.launch(r, avoided); wait == nil {
			return
		}
		if !wait.Reclaiming {
			p.waits[key] = wait
		}
		if r.Unmet {
			r.passes, p.passes[r.User] = pass, pass
			p.unmet[r.User]++
		} else {
			p.depth[r.User]++
		}
	}
	if wait.Unmet && len(avoided) > 0 {
		if len(r.backoff.givenUp(r.Retries)) == len(avoided) {
			p.end(r, jobs.Failed, r.backoff.cause, r.backoff.message+"; no other agent could run it")
			return
		}
		wait = &framework.Wait{Reason: "each agent that fits has just failed it, and gets a pause"}
	}
	if r.Reason != wait.Reason || r.Unmet != wait.Unmet {
		r.Reason, r.Unmet = wait.Reason, wait.Unmet
		p.touch(r)
	}
}

// launch returns nil if the job no longer waits.
func (p placing) launch(r *record, avoided []string) *framework.Wait {
	task := r.Task(r.nextTask())
	for _, agent := range avoided {
		if elsewhere, err := api.ParseConstraint("id!=" + agent); err == nil {
			task.Where = append(slices.Clip(task.Where), elsewhere)
		}
	}
	agent, err := p.fleet.Place(task)
	switch wait, _ := errors.AsType[*framework.Wait](err); {
	case wait != nil:
		return wait
	case err != nil:
		p.end(r, jobs.Failed, api.CauseInvalidSpec, err.Error())
	default:
		p.start(r, agent)
		p.loads.add(r)
	}
	return nil
}
