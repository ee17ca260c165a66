package web

import (
	"net/url"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
)

// holdersPerTile keeps a device with many shares from taking over the page.
const holdersPerTile = 3

// tile is a device, as the lab shows it.
type tile struct {
	*api.Device
	Link string
	// State and Reason take the host into account.
	State       api.State
	Reason      string
	Holders     []holder
	MoreHolders int
}

// holder is a task that has a device.
type holder struct {
	api.Holder
	// Job is zero for another framework's task.
	Job jobs.Job
	clock
}

// clock is how far a running job is through its time.
type clock struct {
	// Until is zero if it has no limit.
	Until time.Time
	// Left is for a job that has a limit, and Held for one that has none.
	Left, Held string
	// Percent is how much of its time is left.
	Percent int
}

func clockOf(job jobs.Job) clock {
	started, until := job.Last().Started, job.Expires
	switch {
	case job.State != jobs.Running || started.IsZero():
		return clock{}
	case until.IsZero() && job.Time == 0:
		return clock{Held: roughly(time.Since(started))}
	case until.IsZero():
		until = started.Add(time.Duration(job.Time))
	}
	left := max(time.Until(until), 0)
	return clock{Until: until, Left: roughly(left), Percent: int(100 * left.Seconds() / max(until.Sub(started).Seconds(), 1))}
}

func deviceLink(agent, device string) string {
	return "/devices/" + url.PathEscape(agent) + "/" + url.PathEscape(device)
}

func newTile(v visit, a *jobs.Agent, d *api.Device) tile {
	return tileWith(v, a, d, holdersPerTile)
}

// tileWith looks up that many holders at most.
func tileWith(v visit, a *jobs.Agent, d *api.Device, holders int) tile {
	t := tile{Device: d, Link: deviceLink(a.Hostname, d.ID), State: stateOn(a, d), Reason: d.Reason, MoreHolders: max(0, len(d.Holders)-holders)}
	if t.State != d.State {
		t.Reason = "its host takes no job now"
	} else if d.State == api.Claimed && strings.HasPrefix(d.Reason, "held by task ") {
		t.Reason = "" // the holders say so
	}
	for _, h := range d.Holders[:len(d.Holders)-t.MoreHolders] {
		job := jobOf(v, a.ID, h)
		t.Holders = append(t.Holders, holder{h, job, clockOf(job)})
	}
	return t
}

// jobOf is zero unless the task is one of this scheduler's. Another scheduler's tasks have the same ids.
func jobOf(v visit, agent string, h api.Holder) jobs.Job {
	id := jobs.OfTask(h.Task)
	if id == 0 {
		return jobs.Job{}
	}
	job, _ := v.api.Job(v.Context(), id) // it is then zero
	for _, attempt := range job.Attempts {
		if attempt.Task == h.Task && attempt.AgentID == agent && job.User == h.User {
			return job
		}
	}
	return jobs.Job{}
}
