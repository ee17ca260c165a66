// Package fairshare decides which waiting job goes first: that of the project and
// the user who have had the least of late. It does no I/O.
package fairshare

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
)

// Account is whom a job counts against: a user or a project. Only one field is set.
type Account struct {
	User    string `json:"user,omitzero"`
	Project string `json:"project,omitzero"`
}

func accountsOf(job *jobs.Job) []Account {
	if job.Project == "" {
		return []Account{{User: job.User}}
	}
	return []Account{{User: job.User}, {Project: job.Project}}
}

// cost is what a running job counts for, in cpus.
func cost(job *jobs.Job) float64 {
	const memPerCPU, cpusPerDevice = 4096, 8
	if s := job.Slurm; s != nil {
		nodes := float64(max(s.Nodes, 1))
		tasks, _ := strconv.Atoi(s.Options["ntasks"]) // either may be missing
		perNode, _ := strconv.Atoi(s.Options["ntasks-per-node"])
		cpus := float64(max(s.CPUs, 1)) * max(float64(tasks), nodes*float64(max(perNode, 1)))
		return max(cpus, nodes*float64(s.Mem/memPerCPU)) + nodes*float64(cpusPerDevice*len(s.GRES))
	}
	total := max(job.CPUs, job.Mem/memPerCPU)
	for _, request := range job.Devices {
		total += cpusPerDevice * float64(request.Size())
	}
	return total
}

// Usage is what the accounts have had. Its entries are stored as they are.
type Usage map[Account]Entry

// Entry is an average of the cost of an account's attempts that have ended, in which
// each half-life counts half as much as the next.
type Entry struct {
	Account
	Average float64   `json:"average"`
	At      time.Time `json:"at"`
}

func (e Entry) now(halfLife time.Duration) float64 {
	return e.Average * decay(time.Since(e.At), halfLife)
}

func decay(d, halfLife time.Duration) float64 {
	return math.Exp2(-max(d, 0).Seconds() / halfLife.Seconds())
}

// Charge adds an attempt that has just ended, and ran for that long.
func (u Usage) Charge(job *jobs.Job, ran, halfLife time.Duration) {
	for _, account := range accountsOf(job) {
		u[account] = Entry{account, u[account].now(halfLife) + cost(job)*(1-decay(ran, halfLife)), time.Now()}
	}
}

// Loads is, for each account, what its jobs cost now and have cost of late.
type Loads map[Account]float64

// Loads has only past usage. The caller adds the jobs that are running.
func (u Usage) Loads(halfLife time.Duration) Loads {
	loads := Loads{}
	for account, entry := range u {
		loads[account] = entry.now(halfLife)
	}
	return loads
}

// Add counts a job that is running, or has just been placed.
func (l Loads) Add(job *jobs.Job) {
	for _, account := range accountsOf(job) {
		l[account] += cost(job)
	}
}

// rank orders the next job of one user in one project against those of the others,
// lowest first. A user with no project stands beside the projects.
func (l Loads) rank(job *jobs.Job, policy config.Policy) []float64 {
	user := l[Account{User: job.User}] / cmp.Or(policy.Weights[job.User], 1)
	if job.Project == "" {
		return []float64{0, user, user, float64(-job.Priority), float64(job.ID)}
	}
	project := policy.Projects[job.Project]
	load := l[Account{Project: job.Project}] / cmp.Or(project.Weight, 1)
	return []float64{float64(-project.Priority), load, user, float64(-job.Priority), float64(job.ID)}
}

// InOrder yields waiting jobs, the most deserving first. The caller adds each
// that it places to the loads, which may give the next turn to someone else.
func (l Loads) InOrder(waiting []*jobs.Job, policy config.Policy) iter.Seq[*jobs.Job] {
	// Each user has a queue in each project.
	byOwner := map[[2]string][]*jobs.Job{}
	for _, job := range waiting {
		owner := [2]string{job.User, job.Project}
		byOwner[owner] = append(byOwner[owner], job)
	}
	queues := slices.Collect(maps.Values(byOwner))
	for _, queue := range queues {
		slices.SortFunc(queue, func(a, b *jobs.Job) int { return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.ID, b.ID)) })
	}
	return func(yield func(*jobs.Job) bool) {
		for len(queues) > 0 {
			best, rank := 0, l.rank(queues[0][0], policy)
			for i, queue := range queues {
				if other := l.rank(queue[0], policy); slices.Compare(other, rank) < 0 {
					best, rank = i, other
				}
			}
			// No rank changes until a job is placed.
			for placed := false; !placed && len(queues[best]) > 0; queues[best] = queues[best][1:] {
				if !yield(queues[best][0]) {
					return
				}
				placed = queues[best][0].State != jobs.Waiting
			}
			queues = slices.DeleteFunc(queues, func(queue []*jobs.Job) bool { return len(queue) == 0 })
		}
	}
}

// Promoter keeps jobs from starving, whatever their share. Its zero value is ready.
type Promoter struct{ oldest map[string]oldestJob }

// oldestJob is a user's oldest that some agent could run, and since when it has
// been that. So a long queue gets one promotion in each period, not one for each job.
type oldestJob struct {
	job   *jobs.Job
	since time.Time
}

// Promote notes each user's oldest job, and returns those that have been the oldest for
// long enough, the longest first. A job must have the same address in every call.
func (p *Promoter) Promote(waiting []*jobs.Job, after time.Duration) (due []*jobs.Job) {
	now := time.Now()
	oldest := map[string]oldestJob{}
	for _, job := range waiting {
		if other := oldest[job.User].job; !job.Unmet && (other == nil || job.ID < other.ID) {
			oldest[job.User] = oldestJob{job, now}
		}
	}
	for user := range oldest {
		// An older job must not take its place by seeming possible for a moment.
		if before := p.oldest[user]; before.job != nil && before.job.State == jobs.Waiting && !before.job.Unmet {
			oldest[user] = before
		}
		if time.Since(oldest[user].since) >= after {
			due = append(due, oldest[user].job)
		}
	}
	p.oldest = oldest
	slices.SortFunc(due, func(a, b *jobs.Job) int {
		return cmp.Or(oldest[a.User].since.Compare(oldest[b.User].since), cmp.Compare(a.ID, b.ID))
	})
	return due
}
