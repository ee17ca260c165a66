package batch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/executor/account"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/leaf/strictjson"
)

const (
	// roundPatience is how long an answer waits for the next round's verdict.
	roundPatience = 2 * time.Second
	longestWait   = 30 * time.Second
)

// call is a request whose caller is known.
type call struct {
	*http.Request
	w      http.ResponseWriter
	caller account.Account
}

func (s *Scheduler) server() *http.Server {
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(call) error{
		"POST /v1/jobs":            s.postJob,
		"GET /v1/jobs":             s.getJobs,
		"GET /v1/jobs/{id}":        s.getJob,
		"POST /v1/jobs/{id}/kill":  s.postKill,
		"GET /v1/jobs/{id}/output": s.getOutput,
		"GET /v1/agents":           s.getAgents,
		"/": func(c call) error {
			return refuse(http.StatusNotFound, fmt.Sprintf("there is no %.20s %.80s", c.Method, c.URL.Path))
		},
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			caller, err := s.identify(r)
			if err == nil {
				err = handle(call{r, w, caller})
			}
			if refusal, ok := errors.AsType[*jobs.Refusal](err); ok {
				reply(w, refusal.Status, *refusal)
			} else if err != nil {
				s.Log.Error("a request has failed", "request", r.Pattern, "error", err)
				reply(w, http.StatusInternalServerError, jobs.Refusal{Message: err.Error()})
			}
		})
	}
	return &http.Server{
		Handler: mux, ConnContext: notePeer, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn), MaxHeaderBytes: 16 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 2 * longestWait, WriteTimeout: 2 * longestWait,
	}
}

func reply[T jobs.Job | jobs.List | jobs.Cluster | jobs.Refusal](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller may have hung up
}

func invalid(err error) error { return refuse(http.StatusBadRequest, err.Error()) }

func (c call) body() ([]byte, error) {
	data, err := io.ReadAll(http.MaxBytesReader(c.w, c.Body, jobs.MaxRequestSize))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refuse(http.StatusRequestEntityTooLarge, fmt.Sprintf("the request is too large: the limit is %d KiB", jobs.MaxRequestSize>>10))
	} else if err != nil {
		return nil, invalid(err)
	}
	return data, nil
}

func (c call) id() (jobs.ID, error) {
	id, err := jobs.ParseID(c.PathValue("id"))
	if err != nil {
		return 0, invalid(err)
	}
	return id, nil
}

// number reads a parameter of the query.
func (c call) number(name string, fallback int64) (int64, error) {
	text := c.URL.Query().Get(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return 0, invalid(fmt.Errorf("%s: %.40q is not a whole number from 0 up", name, text))
	}
	return n, nil
}

func (s *Scheduler) postJob(c call) error {
	data, err := c.body()
	if err != nil {
		return err
	}
	request, err := jobs.ParseRequest(data)
	if err != nil {
		return invalid(err)
	} else if err := s.admit(c.Context(), c.caller, request); err != nil {
		return err
	}
	request.User = c.caller.Name
	id, err := s.enqueue(request, len(data))
	if err != nil {
		return err
	}
	return s.answer(c, http.StatusCreated, id, roundPatience, func(r *record) bool { return r.State != jobs.Waiting || r.Reason != "" })
}

func (s *Scheduler) answer(c call, status int, id jobs.ID, patience time.Duration, ready func(*record) bool) error {
	job, err := s.await(c.Context(), id, c.caller.Name, patience, ready)
	if err == nil {
		reply(c.w, status, job)
	}
	return err
}

func (s *Scheduler) getJob(c call) error {
	id, badID := c.id()
	after, badAfter := c.number("after", 0)
	var wait api.Duration
	err := wait.UnmarshalText([]byte(cmp.Or(c.URL.Query().Get("wait"), longestWait.String())))
	if err != nil {
		err = invalid(errors.New("wait: expected a duration such as 5s"))
	}
	if err := cmp.Or(badID, badAfter, err); err != nil {
		return err
	}
	return s.answer(c, http.StatusOK, id, min(time.Duration(wait), longestWait), func(r *record) bool { return r.Revision != after })
}

func (s *Scheduler) getJobs(c call) error {
	ended, err := c.number("ended", math.MaxInt64)
	if err != nil {
		return err
	}
	user, list := c.URL.Query().Get("user"), jobs.List{Jobs: []jobs.Job{}}
	s.mu.Lock()
	for _, r := range s.live {
		if user == "" || r.User == user {
			list.Jobs = append(list.Jobs, r.view(c.caller.Name))
		}
	}
	for _, r := range s.history.latest(user, int(min(ended, math.MaxInt32))) {
		list.Jobs = append(list.Jobs, r.view(c.caller.Name))
	}
	s.mu.Unlock()
	slices.SortFunc(list.Jobs, func(a, b jobs.Job) int { return cmp.Compare(a.ID, b.ID) })
	reply(c.w, http.StatusOK, list)
	return nil
}

func (s *Scheduler) postKill(c call) error {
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
	admin := c.caller.UID == 0 || isAmong(c.Context(), c.caller, s.Policy().Admins)
	if err := s.kill(id, killing{c.caller.Name, how.Interrupt}, admin); err != nil {
		return err
	}
	return s.answer(c, http.StatusOK, id, roundPatience, func(r *record) bool { return r.State != jobs.Waiting })
}

func (s *Scheduler) getOutput(c call) error {
	id, badID := c.id()
	attempt, badAttempt := c.number("attempt", 0)
	offset, badOffset := c.number("offset", 0)
	stream := cmp.Or(jobs.Stream(c.URL.Query().Get("stream")), jobs.Stdout)
	if err := cmp.Or(badID, badAttempt, badOffset); err != nil {
		return err
	} else if stream != jobs.Stdout && stream != jobs.Stderr {
		return invalid(errors.New("stream: expected stdout or stderr"))
	}
	where, err := s.outputOf(id, attempt, c.caller.Name)
	if err != nil {
		return err
	}
	var data []byte
	if where.Folder != "" {
		if data, err = s.Mesos.ReadFile(c.Context(), where.Agent, path.Join(where.Folder, string(stream)), offset); err != nil {
			return refuse(http.StatusBadGateway, err.Error())
		}
	}
	c.w.Header().Set("Content-Type", "application/octet-stream")
	_, _ = c.w.Write(data) // the caller may have hung up
	return nil
}

// outputOf is zero until the command has started. Attempt 0 is the latest.
func (s *Scheduler) outputOf(id jobs.ID, attempt int64, reader string) (output, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch r, err := s.find(id); {
	case err != nil:
		return output{}, err
	case r.User != reader:
		return output{}, refuse(http.StatusForbidden, fmt.Sprintf("job %d belongs to %s", id, r.User))
	case attempt > int64(len(r.Outputs)):
		return output{}, refuse(http.StatusNotFound, fmt.Sprintf("job %d has had no attempt %d", id, attempt))
	case len(r.Outputs) == 0:
		return output{}, nil
	default:
		return r.Outputs[cmp.Or(int(attempt), len(r.Outputs))-1], nil
	}
}

func (s *Scheduler) getAgents(c call) error {
	s.mu.Lock()
	agents := s.agents
	s.mu.Unlock()
	cluster := jobs.Cluster{Agents: []jobs.Agent{}}
	for _, a := range agents {
		cluster.Agents = append(cluster.Agents, jobs.Agent{
			ID: a.ID.Value, Hostname: a.Hostname, Unavailable: a.Problem, Resources: a.Resources, Attributes: a.Attributes,
			Devices: append([]api.Device{}, a.Report.Devices...), Problems: a.Report.Problems, Slurm: a.Report.Slurm, Reservations: a.Report.Reservations,
		})
	}
	reply(c.w, http.StatusOK, cluster)
	return nil
}
