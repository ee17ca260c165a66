package quota

import (
	"fmt"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
)

// Claims keep a part of each limit for the first job that waits for it. Without them,
// small jobs would take each device as it is freed, and a large one would never fit.
type Claims map[limit]claim

// limit is one key of an account's quota. resource is its name in a reason.
type limit struct {
	account  account
	resource string
}

type claim struct {
	job    jobs.ID
	amount int64
}

// demand is what a job wants of one limit, and what the running jobs have left of that.
type demand struct {
	limit
	wanted, left int64
}

// demands are those on the limits that the account's quota sets.
func (t Tally) demands(a account, r *jobs.Request, policy config.Policy) (list []demand) {
	var wanted use
	wanted.add(r)
	quota, used := a.quota(policy), t[a]
	if quota.Jobs != nil {
		list = append(list, demand{limit{a, "running jobs"}, 1, int64(*quota.Jobs - used.jobs)})
	}
	for _, class := range slices.Sorted(maps.Keys(wanted.devices)) {
		if most, limited := quota.Devices[class]; limited {
			list = append(list, demand{limit{a, "class " + class}, int64(wanted.devices[class]), int64(most - used.devices[class])})
		}
	}
	if quota.CPUs != nil && wanted.milliCPUs > 0 {
		list = append(list, demand{limit{a, "cpus"}, wanted.milliCPUs, milli(*quota.CPUs) - used.milliCPUs})
	}
	return list
}

// Check says which claim the job would cut into if it started now, if any.
func (c Claims) Check(r *jobs.Request, running Tally, policy config.Policy) error {
	if len(c) == 0 {
		return nil
	}
	for _, a := range accountsOf(r) {
		for _, d := range running.demands(a, r, policy) {
			if first, claimed := c[d.limit]; claimed && d.wanted+first.amount > d.left {
				return fmt.Errorf("over quota: the rest of the limit of %s on %s is kept for job %d, which comes first", a, d.resource, first.job)
			}
		}
	}
	return nil
}

// Add claims, for a job that waits for room on an agent, what no earlier job has claimed.
func (c Claims) Add(job *jobs.Job, running Tally, policy config.Policy) {
	for _, a := range accountsOf(&job.Request) {
		c.add(job.ID, running.demands(a, &job.Request, policy))
	}
}

// AddExceeded is Add for a job that is over quota, and claims only the limits that it would pass.
// A job that its user's quota holds back claims nothing of its project's. deserves may be costly,
// and is asked only if there is something to claim. AddExceeded returns true if it has claimed.
func (c Claims) AddExceeded(job *jobs.Job, running Tally, policy config.Policy, deserves func() bool) bool {
	for _, a := range accountsOf(&job.Request) {
		exceeded := slices.DeleteFunc(running.demands(a, &job.Request, policy), func(d demand) bool { return d.wanted <= d.left })
		if len(exceeded) == 0 {
			continue
		}
		if !slices.ContainsFunc(exceeded, c.isOpen) || !deserves() {
			return false
		}
		c.add(job.ID, exceeded)
		return true
	}
	return false
}

// isOpen reports whether a claim would be the first, and would keep anything.
func (c Claims) isOpen(d demand) bool {
	_, claimed := c[d.limit]
	return !claimed && d.left > 0
}

func (c Claims) add(job jobs.ID, demands []demand) {
	for _, d := range demands {
		if c.isOpen(d) {
			c[d.limit] = claim{job, d.wanted}
		}
	}
}
