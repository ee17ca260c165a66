package server

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
	"github.com/hotbay/hotbay/internal/scheduler/quota"
	"github.com/hotbay/hotbay/internal/scheduler/store"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// roundTimeout is how long a reply waits for what the next round does with the job.
	roundTimeout = 2 * time.Second
	longestWait  = 30 * time.Second
)

// jobRoutes submit, list, follow and end jobs.
type jobRoutes struct {
	queue  *queue.Queue
	mesos  *scheduler.Client
	files  fileRoutes
	access access
}

func (r jobRoutes) routes() routes {
	return routes{
		"POST /v1/jobs":                r.postJob,
		"GET /v1/jobs":                 r.getJobs,
		"POST /v1/jobs/kill":           r.postKillAll,
		"GET /v1/jobs/{id}":            r.getJob,
		"POST /v1/jobs/{id}/kill":      r.postKill,
		"POST /v1/jobs/{id}/extend":    r.postExtend,
		"POST /v1/jobs/{id}/heartbeat": r.postHeartbeat,
		"GET /v1/jobs/{id}/output":     r.getOutput,
	}
}

func (r jobRoutes) postJob(c call) error {
	data, err := c.body()
	if err != nil {
		return err
	}
	request, err := jobs.ParseRequest(data)
	if err != nil {
		return invalid(err)
	} else if err := r.access.authorize(c, request); err != nil {
		return err
	}
	request.User = c.caller.Name
	if request, err = quota.Admit(request, r.access.policy()); err != nil {
		return refuse(http.StatusForbidden, "%v", err)
	}
	if request, err = request.AsLease(r.access.policy().MaxLease, r.isOnSlurm); err != nil {
		return invalid(err)
	}
	var id jobs.ID
	err = r.files.keepFor(request, func() (err error) {
		id, err = r.queue.Submit(request, len(data))
		return err
	})
	if err != nil {
		return err
	}
	return r.replyWhen(c, http.StatusCreated, id, roundTimeout, func(j jobs.Job) bool { return j.State != jobs.Waiting || j.Reason != "" })
}

func (r jobRoutes) isOnSlurm(class string) bool {
	return slices.ContainsFunc(r.queue.Agents(), func(a framework.Agent) bool {
		load := a.Report.Slurm
		return load != nil && load.Node != nil && slices.ContainsFunc(a.Report.Devices, func(d api.Device) bool { return d.Class == class })
	})
}

func (r jobRoutes) getJob(c call) error {
	id, badID := c.id()
	const noRevision = -1
	after, badAfter := c.number("after", noRevision)
	if err := cmp.Or(badID, badAfter); err != nil {
		return err
	}
	var wait api.Duration
	if wait.UnmarshalText([]byte(cmp.Or(c.URL.Query().Get("wait"), longestWait.String()))) != nil {
		return refuse(http.StatusBadRequest, "wait: expected a duration such as 5s")
	}
	return r.replyWhen(c, http.StatusOK, id, min(time.Duration(wait), longestWait), func(j jobs.Job) bool { return j.Revision != after })
}

// replyWhen sends a job as soon as it is ready, or else as it is after the timeout.
func (r jobRoutes) replyWhen(c call, status int, id jobs.ID, timeout time.Duration, ready func(jobs.Job) bool) error {
	ctx, cancel := context.WithTimeout(c.Context(), timeout)
	defer cancel()
	job, err := r.queue.Await(ctx, id, c.caller.Name, ready)
	if err != nil {
		return err
	}
	return reply(c, status, job)
}

// getJobs writes a [jobs.List] one job at a time, since it may be very long.
func (r jobRoutes) getJobs(c call) error {
	query, err := jobs.ParseQuery(c.URL.Query())
	if err != nil {
		return invalid(err)
	}
	listing := r.queue.List(query, c.caller.Name)
	frame, _ := json.Marshal(jobs.List{Jobs: []jobs.Job{}, Next: listing.Next, Totals: listing.Totals}) // plain data always encodes
	head, tail, _ := strings.Cut(string(frame), "[]")
	c.w.Header().Set("Content-Type", "application/json")
	out := bufio.NewWriterSize(c.w, 32<<10)
	_, _ = out.WriteString(head + "[") // the next write fails too
	separator := ""
	for job := range listing.Jobs {
		data, _ := json.Marshal(job)
		_, _ = out.WriteString(separator)
		if _, err := out.Write(data); err != nil {
			break
		}
		separator = ","
	}
	_, _ = out.WriteString("]" + tail + "\n")
	_ = out.Flush() // the caller may have hung up
	return nil
}

func (r jobRoutes) postKillAll(c call) error {
	var filter jobs.Filter
	if err := decode(c, &filter); err != nil {
		return err
	}
	if filter.IsEmpty() {
		return refuse(http.StatusBadRequest, "give at least one of user, project, name, states and array")
	}
	if err := filter.Check(); err != nil {
		return invalid(err)
	}
	count, err := r.queue.KillAll(filter, c.caller.Name, r.access.isAdmin(c))
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, jobs.Killings{Jobs: count})
}

func (r jobRoutes) postKill(c call) error {
	id, badID := c.id()
	var how jobs.KillRequest
	if err := cmp.Or(badID, decodeOptional(c, &how)); err != nil {
		return err
	}
	if err := r.queue.Kill(id, store.Kill{By: c.caller.Name, Interrupt: how.Interrupt}, r.access.isAdmin(c)); err != nil {
		return err
	}
	return r.replyWhen(c, http.StatusOK, id, roundTimeout, func(j jobs.Job) bool { return j.State != jobs.Waiting })
}

func (r jobRoutes) postExtend(c call) error {
	id, badID := c.id()
	var extension jobs.Extension
	if err := cmp.Or(badID, decode(c, &extension)); err != nil {
		return err
	} else if extension.By <= 0 {
		return refuse(http.StatusBadRequest, "by: expected a duration such as 30m")
	} else if err := r.queue.Extend(id, time.Duration(extension.By), c.caller.Name, r.access.isAdmin(c)); err != nil {
		return err
	}
	return r.replyWhen(c, http.StatusOK, id, 0, func(jobs.Job) bool { return true })
}

func (r jobRoutes) getOutput(c call) error {
	id, badID := c.id()
	attempt, badAttempt := c.number("attempt", 0)
	offset, badOffset := c.number("offset", 0)
	stream := cmp.Or(jobs.Stream(c.URL.Query().Get("stream")), jobs.Stdout)
	if err := cmp.Or(badID, badAttempt, badOffset); err != nil {
		return err
	} else if stream != jobs.Stdout && stream != jobs.Stderr {
		return refuse(http.StatusBadRequest, "stream: expected stdout or stderr")
	}
	where, err := r.queue.Placement(id, attempt, c.caller.Name)
	if err != nil {
		return err
	}
	var data []byte
	if where.Folder != "" {
		if data, err = r.mesos.ReadFile(c.Context(), where.Agent, path.Join(where.Folder, string(stream)), offset); err != nil {
			return refuse(http.StatusBadGateway, "%v", err)
		}
	}
	c.w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = c.w.Write(data) // the caller may have hung up
	return nil
}

func (r jobRoutes) postHeartbeat(c call) error {
	id, err := c.id()
	if err == nil {
		err = r.queue.Heartbeat(id, c.caller.Name)
	}
	return replyEmpty(c, err)
}
