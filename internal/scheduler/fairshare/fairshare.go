// Package fairshare decides which waiting job goes first: that of the project and
// the user who have had the least of late. It does no I/O.
package fairshare

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/accounting"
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
		cpus, devices := accounting.HeldInSlurm(s)
		total := max(cpus, float64(max(s.Nodes, 1))*float64(s.Mem/memPerCPU))
		for class, count := range devices {
			if class != accounting.GPUClass { // another GRES may count bytes or percent
				count = min(count, float64(max(s.Nodes, 1)))
			}
			total += cpusPerDevice * count
		}
		return total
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
	load := cost(job)
	for _, account := range accountsOf(job) {
		l[account] += load
	}
}

// rank orders the next job of one user in one project against those of the others,
// lowest first. A user with no project stands beside the projects.
func (l Loads) rank(job *jobs.Job, policy config.Policy) [5]float64 {
	user := l[Account{User: job.User}] / cmp.Or(policy.Weights[job.User], 1)
	if job.Project == "" {
		return [5]float64{0, user, user, float64(-job.Priority), float64(job.ID)}
	}
	project := policy.Projects[job.Project]
	load := l[Account{Project: job.Project}] / cmp.Or(project.Weight, 1)
	return [5]float64{float64(-project.Priority), load, user, float64(-job.Priority), float64(job.ID)}
}

// Compare puts first the more deserving of two jobs, each the next of its line.
func (l Loads) Compare(a, b *jobs.Job, policy config.Policy) int {
	first, second := l.rank(a, policy), l.rank(b, policy)
	return slices.Compare(first[:], second[:])
}

// Line is the waiting jobs of one user in one project.
type Line interface {
	// Head is the next job to try, or nil.
	Head() *jobs.Job
}

// Turns yields the line whose head is the most deserving, until none has a head. The caller moves that
// line on, and adds a job that it places to the loads, which may give the next turn to another line.
func Turns[L Line](loads Loads, lines []L, policy config.Policy) iter.Seq[L] {
	return func(yield func(L) bool) {
		lines := slices.Clone(lines)
		for {
			lines = slices.DeleteFunc(lines, func(line L) bool { return line.Head() == nil })
			if len(lines) == 0 {
				return
			}
			best, rank := lines[0], loads.rank(lines[0].Head(), policy)
			for _, line := range lines[1:] {
				if other := loads.rank(line.Head(), policy); slices.Compare(other[:], rank[:]) < 0 {
					best, rank = line, other
				}
			}
			if !yield(best) {
				return
			}
		}
	}
}
