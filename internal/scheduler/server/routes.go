package server

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/strictjson"
	"github.com/hotbay/hotbay/internal/scheduler/filestore"
	"github.com/hotbay/hotbay/internal/scheduler/queue"
	"github.com/hotbay/hotbay/internal/scheduler/quota"
	"github.com/hotbay/hotbay/internal/scheduler/store"
)

const (
	// roundTimeout is how long a reply waits for what the next round does with the job.
	roundTimeout = 2 * time.Second
	longestWait  = 30 * time.Second
)

func (s *Server) jobRoutes() routes {
	return routes{
		"POST /v1/jobs":                     s.postJob,
		"GET /v1/jobs":                      s.getJobs,
		"POST /v1/jobs/kill":                s.postKillAll,
		"GET /v1/jobs/{id}":                 s.getJob,
		"POST /v1/jobs/{id}/kill":           s.postKill,
		"POST /v1/jobs/{id}/extend":         s.postExtend,
		"GET /v1/jobs/{id}/output":          s.getOutput,
		"POST /v1/jobs/{id}/streams/{kind}": s.postStream,
		"POST /v1/jobs/{id}/heartbeat":      s.postHeartbeat,
		"POST /v1/files":                    s.postManifest,
		"POST /v1/files/content":            s.postContent,
	}
}

func (s *Server) postJob(c call) error {
	data, err := c.body()
	if err != nil {
		return err
	}
	request, err := jobs.ParseRequest(data)
	if err != nil {
		return invalid(err)
	} else if err := s.authorize(c, request); err != nil {
		return err
	}
	request.User = c.caller.Name
	if request, err = quota.Admit(request, s.Policy()); err != nil {
		return refuse(http.StatusForbidden, "%v", err)
	}
	if request, err = request.AsLease(s.Policy().MaxLease, s.isOnSlurm); err != nil {
		return invalid(err)
	}
	id, err := s.submit(request, len(data))
	if err != nil {
		return err
	}
	return s.replyWhen(c, http.StatusCreated, id, roundTimeout, func(j jobs.Job) bool { return j.State != jobs.Waiting || j.Reason != "" })
}

func (s *Server) isOnSlurm(class string) bool {
	return slices.ContainsFunc(s.Queue.Agents(), func(a framework.Agent) bool {
		load := a.Report.Slurm
		return load != nil && load.Node != nil && slices.ContainsFunc(a.Report.Devices, func(d api.Device) bool { return d.Class == class })
	})
}

func (s *Server) getJob(c call) error {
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
	return s.replyWhen(c, http.StatusOK, id, min(time.Duration(wait), longestWait), func(j jobs.Job) bool { return j.Revision != after })
}

// replyWhen sends a job as soon as it is ready, or else as it is after the timeout.
func (s *Server) replyWhen(c call, status int, id jobs.ID, timeout time.Duration, ready func(jobs.Job) bool) error {
	ctx, cancel := context.WithTimeout(c.Context(), timeout)
	defer cancel()
	job, err := s.Queue.Await(ctx, id, c.caller.Name, ready)
	if err == nil {
		reply(c.w, status, job)
	}
	return err
}

// getJobs writes a [jobs.List] one job at a time, since it may be very long.
func (s *Server) getJobs(c call) error {
	query, err := jobs.ParseQuery(c.URL.Query())
	if err != nil {
		return invalid(err)
	}
	listing := s.Queue.List(query, c.caller.Name)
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

func (s *Server) postKillAll(c call) error {
	data, err := c.body()
	var filter jobs.Filter
	if err := cmp.Or(err, invalid(strictjson.Decode(data, &filter))); err != nil {
		return err
	}
	if filter.IsEmpty() {
		return refuse(http.StatusBadRequest, "give at least one of user, project, name, states and array")
	}
	if err := filter.Check(); err != nil {
		return invalid(err)
	}
	count, err := s.Queue.KillAll(filter, c.caller.Name, s.isAdmin(c))
	if err == nil {
		reply(c.w, http.StatusOK, jobs.Killings{Jobs: count})
	}
	return err
}

func (s *Server) postKill(c call) error {
	id, badID := c.id()
	data, err := c.body()
	if err := cmp.Or(badID, err); err != nil {
		return err
	}
	var how jobs.KillRequest
	if len(data) > 0 {
		if err := strictjson.Decode(data, &how); err != nil {
			return invalid(err)
		}
	}
	if err := s.Queue.Kill(id, store.Kill{By: c.caller.Name, Interrupt: how.Interrupt}, s.isAdmin(c)); err != nil {
		return err
	}
	return s.replyWhen(c, http.StatusOK, id, roundTimeout, func(j jobs.Job) bool { return j.State != jobs.Waiting })
}

func (s *Server) postExtend(c call) error {
	id, badID := c.id()
	data, err := c.body()
	var extension jobs.Extension
	if err := cmp.Or(badID, err, invalid(strictjson.Decode(data, &extension))); err != nil {
		return err
	} else if extension.By <= 0 {
		return refuse(http.StatusBadRequest, "by: expected a duration such as 30m")
	} else if err := s.Queue.Extend(id, time.Duration(extension.By), c.caller.Name, s.isAdmin(c)); err != nil {
		return err
	}
	return s.replyWhen(c, http.StatusOK, id, 0, func(jobs.Job) bool { return true })
}

func (s *Server) getOutput(c call) error {
	id, badID := c.id()
	attempt, badAttempt := c.number("attempt", 0)
	offset, badOffset := c.number("offset", 0)
	stream := cmp.Or(jobs.Stream(c.URL.Query().Get("stream")), jobs.Stdout)
	if err := cmp.Or(badID, badAttempt, badOffset); err != nil {
		return err
	} else if stream != jobs.Stdout && stream != jobs.Stderr {
		return refuse(http.StatusBadRequest, "stream: expected stdout or stderr")
	}
	where, err := s.Queue.Placement(id, attempt, c.caller.Name)
	if err != nil {
		return err
	}
	var data []byte
	if where.Folder != "" {
		if data, err = s.Mesos.ReadFile(c.Context(), where.Agent, path.Join(where.Folder, string(stream)), offset); err != nil {
			return refuse(http.StatusBadGateway, "%v", err)
		}
	}
	c.w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = c.w.Write(data) // the caller may have hung up
	return nil
}

func (c call) body() ([]byte, error) {
	data, err := io.ReadAll(http.MaxBytesReader(c.w, c.Body, jobs.MaxRequestSize))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refuse(http.StatusRequestEntityTooLarge, "the request is too large: the limit is %d KiB", jobs.MaxRequestSize>>10)
	}
	return data, invalid(err)
}

func (c call) id() (jobs.ID, error) {
	id, err := jobs.ParseID(c.PathValue("id"))
	return id, invalid(err)
}

// number reads a parameter of the query.
func (c call) number(name string, fallback int64) (int64, error) {
	text := c.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, refuse(http.StatusBadRequest, "%s: %.40q is not a whole number from 0 up", name, text)
	}
	return n, nil
}

func reply[Document any](w http.ResponseWriter, status int, body Document) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller may have hung up
}

func refuse(status int, format string, args ...any) error {
	return &jobs.Refusal{Status: status, Message: fmt.Sprintf(format, args...)}
}

// invalid blames the request for an error, if there is one.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return refuse(http.StatusBadRequest, "%v", err)
}

func statusOf(err error) int {
	var refusal *jobs.Refusal
	switch {
	case errors.As(err, &refusal):
		return refusal.Status
	case errors.As(err, new(queue.NotFoundError)):
		return http.StatusNotFound
	case errors.As(err, new(queue.NotOwnerError)):
		return http.StatusForbidden
	case errors.As(err, new(queue.LimitError)):
		return http.StatusTooManyRequests
	case errors.As(err, new(filestore.InvalidError)), errors.As(err, new(queue.InvalidError)):
		return http.StatusBadRequest
	case errors.As(err, new(filestore.FullError)):
		return http.StatusInsufficientStorage
	case errors.Is(err, filestore.ErrMissing), errors.As(err, new(queue.StateError)):
		return http.StatusConflict
	default:
		return http.StatusInternalServerError
	}
}
