// Package quota holds jobs to the limits that the policy sets for users and projects. It does no I/O.
//
// A job in Slurm's queue counts only as a job, since Slurm limits what it gets.
package quota

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
)

// account is whom a quota is for. Only one field is set.
type account struct{ user, project string }

func (a account) String() string {
	if a.project != "" {
		return "project " + a.project
	}
	return "user " + a.user
}

func (a account) quota(policy config.Policy) config.Quota {
	if a.project != "" {
		return policy.Projects[a.project].Quota
	}
	return policy.QuotaOf(a.user)
}

func accountsOf(r *jobs.Request) []account {
	if r.Project == "" {
		return []account{{user: r.User}}
	}
	return []account{{user: r.User}, {project: r.Project}}
}

// use is what some jobs have together.
type use struct {
	jobs int
	// milliCPUs adds up exactly, as Mesos' amounts do.
	milliCPUs int64
	devices   map[string]int
}

func milli(cpus float64) int64 { return int64(math.Round(cpus * 1000)) }

func (u *use) add(r *jobs.Request) {
	u.jobs++
	if r.Slurm != nil {
		return
	}
	u.milliCPUs += milli(r.CPUs)
	for _, request := range r.Devices {
		if u.devices == nil {
			u.devices = map[string]int{}
		}
		u.devices[request.Class] += request.Size()
	}
}

// excess says which limit the wanted would pass on top of what is used, or "".
func excess(limit config.Quota, used, wanted use) string {
	if limit.Jobs != nil && used.jobs+wanted.jobs > *limit.Jobs {
		return fmt.Sprintf("running jobs is %d", *limit.Jobs)
	}
	for _, class := range slices.Sorted(maps.Keys(wanted.devices)) {
		if most, limited := limit.Devices[class]; limited && used.devices[class]+wanted.devices[class] > most {
			return fmt.Sprintf("class %s is %d, with %d in use and %d wanted", class, most, used.devices[class], wanted.devices[class])
		}
	}
	if limit.CPUs != nil && wanted.milliCPUs > 0 && used.milliCPUs+wanted.milliCPUs > milli(*limit.CPUs) {
		return fmt.Sprintf("cpus is %g, with %g in use and %g wanted", *limit.CPUs, float64(used.milliCPUs)/1000, float64(wanted.milliCPUs)/1000)
	}
	return ""
}

// Tally is what the accounts' running jobs have.
type Tally map[account]use

// Add counts a job that is running, or has just been placed.
func (t Tally) Add(r *jobs.Request) {
	for _, a := range accountsOf(r) {
		u := t[a]
		u.add(r)
		t[a] = u
	}
}

// Check says which quota the job would pass if it started now, if any.
func (t Tally) Check(r *jobs.Request, policy config.Policy) error {
	var wanted use
	wanted.add(r)
	for _, a := range accountsOf(r) {
		if why := excess(a.quota(policy), t[a], wanted); why != "" {
			return fmt.Errorf("over quota: the limit of %s on %s", a, why)
		}
	}
	return nil
}

// Admit refuses a request that the policy would never let run. It gives a request
// with no time limit the longest that its quotas allow.
func Admit(r jobs.Request, policy config.Policy) (jobs.Request, error) {
	if grace := time.Duration(r.Grace); grace > policy.MaxGrace {
		return r, fmt.Errorf("a grace of %s is too long: the policy's max_grace is %s", grace, policy.MaxGrace)
	}
	timeLimit := &r.Time
	if r.Slurm != nil {
		r.Slurm = new(*r.Slurm)
		timeLimit = &r.Slurm.Time
	}
	asked := time.Duration(*timeLimit)
	for _, a := range accountsOf(&r) {
		switch longest := a.quota(policy).Time; {
		case longest == 0:
		case asked > longest:
			return r, fmt.Errorf("over quota: the limit of %s on a job's time is %s, with %s wanted", a, longest, asked)
		case time.Duration(r.Grace) >= longest:
			return r, fmt.Errorf("over quota: the limit of %s on a job's time is %s, and the grace must be shorter", a, longest)
		case *timeLimit == 0 || time.Duration(*timeLimit) > longest:
			*timeLimit = api.Duration(longest)
		}
	}
	return r, Tally{}.Check(&r, policy)
}
