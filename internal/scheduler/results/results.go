// Package results finds out how a task had ended when Mesos has lost its executor, so that
// a job that was done is not run again. It reads the result file that the executor has
// left in the sandbox, through the agent.
package results

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"path"
	"strconv"
	"sync"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// Timeout is how long an agent may give no answer before its jobs are taken
	// to have no result.
	Timeout    = 30 * time.Second
	retryPause = 500 * time.Millisecond
)

// Query asks an agent about a task whose executor is gone.
type Query struct {
	Task  string
	Agent mesos.URL
	// Folder is from TASK_RUNNING. If that never came, Sandbox is the agent's own name
	// for the executor's, which Mesos 1.3 lacks.
	Folder, Sandbox string
}

// Answer is what an agent has of a task. With nothing set, the task may or may not have run.
type Answer struct {
	Task string
	// result is nil if the executor has recorded none, as older releases never do.
	result *api.Result
	// Folder is set if the query had none, and the agent has.
	Folder string
	// NeverStarted is true if the executor never came to making the task's folder.
	NeverStarted bool
}

// StatusOr returns the update that the executor would have sent, if that ends the job or
// spares it a retry, and else lost. A kill that the job's user did not ask for is Mesos'.
func (a Answer) StatusOr(lost mesos.TaskStatus, killAsked bool) mesos.TaskStatus {
	if a.result == nil || a.result.Cause == api.CauseKilled && !killAsked {
		return lost
	}
	status := mesos.TaskStatus{State: mesos.TaskState(a.result.State), Message: a.result.Message, Timestamp: lost.Timestamp}
	if ended := a.result.Ended; !ended.IsZero() { // which may be days before the loss was learnt of
		status.Timestamp = float64(ended.UnixMicro()) / 1e6
	}
	status.Labels.Labels = []mesos.Label{{Key: api.CauseLabel, Value: string(a.result.Cause)}}
	if a.result.Exit != nil {
		status.Labels.Labels = append(status.Labels.Labels, mesos.Label{Key: api.ExitLabel, Value: strconv.Itoa(*a.result.Exit)})
	}
	for key, value := range a.result.Usage.Labels() {
		status.Labels.Labels = append(status.Labels.Labels, mesos.Label{Key: key, Value: value})
	}
	if outcome := framework.Judge(status, true); outcome != framework.Done && outcome != framework.Preempted {
		return lost
	}
	return status
}

// Files reads from agents, as [scheduler.Client] does.
type Files interface {
	ReadFile(ctx context.Context, agent mesos.URL, file string, offset int64) ([]byte, error)
}

// Reader answers queries outside the rounds. Each agent has a worker of its own,
// so one that does not answer delays only its own jobs.
type Reader struct {
	files   Files
	log     *slog.Logger
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu sync.Mutex
	// queues has an entry for each worker.
	queues map[mesos.URL][]Query
	found  []Answer
}

// NewReader returns a reader, which the caller must close.
func NewReader(files Files, log *slog.Logger) *Reader {
	ctx, cancel := context.WithCancel(context.Background())
	return &Reader{files: files, log: log, ctx: ctx, cancel: cancel, queues: map[mesos.URL][]Query{}}
}

// Close drops the queries that have no answer yet.
func (r *Reader) Close() {
	r.cancel()
	r.workers.Wait()
}

// Ask returns at once. A later Take has the answer.
func (r *Reader) Ask(q Query) {
	r.mu.Lock()
	defer r.mu.Unlock()
	queue, working := r.queues[q.Agent]
	r.queues[q.Agent] = append(queue, q)
	if !working {
		r.workers.Go(func() { r.work(q.Agent) })
	}
}

// Take returns the answers since the last call.
func (r *Reader) Take() []Answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := r.found
	r.found = nil
	return found
}

func (r *Reader) work(agent mesos.URL) {
	answered := time.Now()
	for q, more := r.next(agent); more; q, more = r.next(agent) {
		found, err := r.findBy(answered.Add(Timeout), q)
		switch {
		case r.ctx.Err() != nil:
			return
		case err != nil:
			r.log.Warn("an agent has not said whether a job had ended", "task", q.Task, "error", err)
		default:
			answered = time.Now()
		}
		found.Task = q.Task
		r.mu.Lock()
		r.found = append(r.found, found)
		r.mu.Unlock()
	}
}

// next takes an agent's first query. If there is none, its worker has to return.
func (r *Reader) next(agent mesos.URL) (q Query, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	queue := r.queues[agent]
	if len(queue) == 0 {
		delete(r.queues, agent)
		return Query{}, false
	}
	r.queues[agent] = queue[1:]
	return queue[0], true
}

// findBy tries until the deadline, unless the agent refuses for good.
func (r *Reader) findBy(deadline time.Time, q Query) (Answer, error) {
	ctx, cancel := context.WithDeadline(r.ctx, deadline)
	defer cancel()
	for {
		found, err := r.find(ctx, q)
		refusal, _ := errors.AsType[*scheduler.Refusal](err)
		if err == nil || refusal != nil && refusal.StatusCode < http.StatusInternalServerError {
			return found, err
		}
		if !wake.Sleep(ctx, retryPause) {
			return Answer{}, err
		}
	}
}

func (r *Reader) find(ctx context.Context, q Query) (found Answer, err error) {
	folder := q.Folder
	if q.Sandbox != "" {
		folder = path.Join(q.Sandbox, "output", q.Task)
		_, started, err := r.read(ctx, q.Agent, path.Join(folder, "stdout"))
		if err != nil {
			return Answer{}, err
		}
		if !started {
			// That proves nothing unless the agent serves the sandbox under this name.
			_, served, err := r.read(ctx, q.Agent, path.Join(q.Sandbox, "stdout"))
			return Answer{NeverStarted: served}, err
		}
		found.Folder = folder
	}
	if folder == "" {
		return Answer{}, nil
	}
	data, _, err := r.read(ctx, q.Agent, path.Join(folder, api.ResultFile))
	var result api.Result
	if json.Unmarshal(data, &result) == nil && result.Version == api.Version {
		found.result = &result
	}
	return found, err
}

func (r *Reader) read(ctx context.Context, agent mesos.URL, file string) (data []byte, exists bool, err error) {
	data, err = r.files.ReadFile(ctx, agent, file, 0)
	if refusal, _ := errors.AsType[*scheduler.Refusal](err); refusal != nil && refusal.StatusCode == http.StatusNotFound {
		return nil, false, nil
	}
	return data, err == nil, err
}
