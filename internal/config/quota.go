package config

import (
	"cmp"
	"maps"
	"strconv"
	"time"

	"github.com/hotbay/hotbay/api"
)

// Quota limits what the running jobs of a user or a project have together. What is not set is not limited.
type Quota struct {
	// Devices is by class.
	Devices map[string]int
	CPUs    *float64
	Jobs    *int
	// Time is the longest time limit of one job.
	Time time.Duration
}

// QuotaOf is the user's own, with the keys that it leaves out from UserQuota.
func (p Policy) QuotaOf(user string) Quota {
	own, exists := p.Quotas[user]
	if !exists {
		return p.UserQuota
	}
	devices := map[string]int{}
	maps.Copy(devices, p.UserQuota.Devices)
	maps.Copy(devices, own.Devices)
	return Quota{devices, cmp.Or(own.CPUs, p.UserQuota.CPUs), cmp.Or(own.Jobs, p.UserQuota.Jobs), cmp.Or(own.Time, p.UserQuota.Time)}
}

func readQuota(v value) Quota {
	q := Quota{Devices: map[string]int{}}
	v.fields(map[string]func(value){
		"devices": func(v value) {
			v.each(func(class string, v value) {
				if !api.ValidID(class) {
					v.failf("a class's name may use only A-Za-z0-9._-")
				}
				q.Devices[class] = quotaCount(v)
			})
		},
		"cpus": func(v value) { q.CPUs = new(quotaAmount(v)) },
		"jobs": func(v value) { q.Jobs = new(quotaCount(v)) },
		"time": func(v value) { q.Time = v.duration() },
	})
	return q
}

func quotaCount(v value) int {
	return parsed(v, "a whole number from 0 up", func(text string) (int, bool) {
		n, err := strconv.ParseUint(text, 10, 31)
		return int(n), err == nil
	})
}

func quotaAmount(v value) float64 {
	return parsed(v, "a number from 0 up", func(text string) (float64, bool) {
		n, err := strconv.ParseFloat(text, 64)
		return n, err == nil && 0 <= n && n < 1<<31
	})
}
