package batch

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
)

// cost is what a running job counts for, in cpus.
func cost(r jobs.Request) float64 {
	const memPerCPU, cpusPerDevice = 4096, 8
	if s := r.Slurm; s != nil {
		return float64(max(s.Nodes, 1) * (max(s.CPUs, s.Mem/memPerCPU, 1) + cpusPerDevice*len(s.GRES)))
	}
	total := max(r.CPUs, r.Mem/memPerCPU)
	for _, request := range r.Devices {
		total += cpusPerDevice * float64(request.Size())
	}
	return total
}

// usage is an average of the cost of the jobs that have ended, in which each
// half-life counts half as much as the next.
type usage struct {
	Average float64   `json:"average"`
	At      time.Time `json:"at"`
}

func (u usage) now(halfLife time.Duration) float64 {
	return u.Average * decay(time.Since(u.At), halfLife)
}

func decay(d, halfLife time.Duration) float64 {
	return math.Exp2(-max(d, 0).Seconds() / halfLife.Seconds())
}

// holder is whom use counts against: a user or a project. With both, it is a lane of the queue.
type holder struct {
	User    string `json:"user,omitzero"`
	Project string `json:"project,omitzero"`
}

func holdersOf(r *record) []holder {
	if r.Project == "" {
		return []holder{{User: r.User}}
	}
	return []holder{{User: r.User}, {Project: r.Project}}
}

func (s *Scheduler) charge(r *record, ran time.Duration) {
	halfLife := s.Policy().HalfLife
	for _, h := range holdersOf(r) {
		s.usage[h] = usage{s.usage[h].now(halfLife) + cost(r.Request)*(1-decay(ran, halfLife)), time.Now()}
	}
}

// loads is, for each holder, what its jobs cost now and have cost of late.
type loads map[holder]float64

func (l loads) add(r *record) {
	for _, h := range holdersOf(r) {
		l[h] += cost(r.Request)
	}
}

// standing orders one user's claim in one project against the others, lowest
// first. A user with no project stands beside the projects.
func (l loads) standing(r *record, policy config.Policy) []float64 {
	user := l[holder{User: r.User}] / cmp.Or(policy.Weights[r.User], 1)
	if r.Project == "" {
		return []float64{0, user, user, float64(-r.Priority), float64(r.ID)}
	}
	project := policy.Projects[r.Project]
	return []float64{float64(-project.Priority), l[holder{Project: r.Project}] / cmp.Or(project.Weight, 1), user, float64(-r.Priority), float64(r.ID)}
}

// inTurn yields waiting jobs, the most deserving first. The caller adds each
// that it places to the loads, which may give the next turn to someone else.
func (l loads) inTurn(waiting []*record, policy config.Policy) iter.Seq[*record] {
	byHolder := map[holder][]*record{}
	for _, r := range waiting {
		byHolder[holder{r.User, r.Project}] = append(byHolder[holder{r.User, r.Project}], r)
	}
	lanes := slices.Collect(maps.Values(byHolder))
	for _, lane := range lanes {
		slices.SortFunc(lane, func(a, b *record) int { return cmp.Or(cmp.Compare(b.Priority, a.Priority), byID(a, b)) })
	}
	return func(yield func(*record) bool) {
		for len(lanes) > 0 {
			best, standing := 0, l.standing(lanes[0][0], policy)
			for i, lane := range lanes {
				if other := l.standing(lane[0], policy); slices.Compare(other, standing) < 0 {
					best, standing = i, other
				}
			}
			// Nothing changes until one is placed.
			for placed := false; !placed && len(lanes[best]) > 0; lanes[best] = lanes[best][1:] {
				if !yield(lanes[best][0]) {
					return
				}
				placed = lanes[best][0].State != jobs.Waiting
			}
			lanes = slices.DeleteFunc(lanes, func(lane []*record) bool { return len(lane) == 0 })
		}
	}
}

// elder is a user's oldest job that some agent could run, and since when it has
// been that. So a long queue gets one promotion in each period, not one for each job.
type elder struct {
	job   *record
	since time.Time
}

// promoted returns the elders that have waited for long enough, the longest first.
func (s *Scheduler) promoted(waiting []*record, after time.Duration) (due []*record) {
	elders := map[string]elder{}
	for _, r := range waiting {
		if other := elders[r.User].job; !r.Unmet && (other == nil || r.ID < other.ID) {
			elders[r.User] = elder{r, time.Now()}
		}
	}
	for user, e := range elders {
		// An older job must not unseat it by seeming possible for a moment.
		if before := s.elders[user]; before.job != nil && before.job.State == jobs.Waiting && !before.job.Unmet {
			e, elders[user] = before, before
		}
		if time.Since(e.since) >= after {
			due = append(due, e.job)
		}
	}
	s.elders = elders
	slices.SortFunc(due, func(a, b *record) int { return cmp.Or(elders[a.User].since.Compare(elders[b.User].since), byID(a, b)) })
	return due
}
