package batch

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
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// resultTimeout is how long an agent may give no answer before its jobs are taken
	// to have no result.
	resultTimeout = 30 * time.Second
	resultPause   = 500 * time.Millisecond
)

// query asks an agent about a task whose executor is gone.
type query struct {
	task  string
	agent mesos.URL
	// folder is from TASK_RUNNING. If that never came, sandbox is the agent's own name
	// for the executor's, which Mesos 1.3 lacks.
	folder, sandbox string
}

func queryOf(r *record, frameworkID mesos.ID) query {
	where := r.Outputs[len(r.Outputs)-1]
	q := query{task: r.Last().Task, agent: where.Agent, folder: where.Folder}
	if executor := r.Lost.ExecutorID.Value; q.folder == "" && executor != "" && r.Last().Started.IsZero() {
		q.sandbox = path.Join("/frameworks", frameworkID.Value, "executors", executor, "runs/latest")
	}
	return q
}

// finding is what an agent has of a task. With nothing set, the task may or may not have run.
type finding struct {
	task string
	// result is nil if the executor has recorded none, as older releases never do.
	result *api.Result
	// folder is set if the query had none, and the agent has.
	folder string
	// neverStarted is true if the executor never came to making the task's folder.
	neverStarted bool
}

// statusOr returns the update that the executor would have sent, if that ends the job or
// spares it a retry, and else lost. A kill that the job's user did not ask for is Mesos'.
func (f finding) statusOr(lost mesos.TaskStatus, killAsked bool) mesos.TaskStatus {
	if f.result == nil || f.result.Cause == api.CauseKilled && !killAsked {
		return lost
	}
	status := mesos.TaskStatus{State: mesos.TaskState(f.result.State), Message: f.result.Message, Timestamp: lost.Timestamp}
	status.Labels.Labels = []mesos.Label{{Key: api.CauseLabel, Value: string(f.result.Cause)}}
	if f.result.Exit != nil {
		status.Labels.Labels = append(status.Labels.Labels, mesos.Label{Key: api.ExitLabel, Value: strconv.Itoa(*f.result.Exit)})
	}
	if outcome := framework.Judge(status, true); outcome != framework.Done && outcome != framework.Preempted {
		return lost
	}
	return status
}

type fileReader interface {
	ReadFile(ctx context.Context, agent mesos.URL, file string, offset int64) ([]byte, error)
}

// resultReader answers queries outside the rounds. Each agent has a worker of its own,
// so one that does not answer delays only its own jobs.
type resultReader struct {
	files   fileReader
	log     *slog.Logger
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu sync.Mutex
	// queues has an entry for each worker.
	queues map[mesos.URL][]query
	found  []finding
}

func newResultReader(files fileReader, log *slog.Logger) *resultReader {
	ctx, cancel := context.WithCancel(context.Background())
	return &resultReader{files: files, log: log, ctx: ctx, cancel: cancel, queues: map[mesos.URL][]query{}}
}

func (r *resultReader) close() {
	r.cancel()
	r.workers.Wait()
}

// ask returns at once. A later take has the finding.
func (r *resultReader) ask(q query) {
	r.mu.Lock()
	defer r.mu.Unlock()
	queue, working := r.queues[q.agent]
	r.queues[q.agent] = append(queue, q)
	if !working {
		r.workers.Go(func() { r.work(q.agent) })
	}
}

// take returns the findings since the last call.
func (r *resultReader) take() []finding {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := r.found
	r.found = nil
	return found
}

func (r *resultReader) work(agent mesos.URL) {
	answered := time.Now()
	for q, more := r.next(agent); more; q, more = r.next(agent) {
		found, err := r.findBy(answered.Add(resultTimeout), q)
		switch {
		case r.ctx.Err() != nil:
			return
		case err != nil:
			r.log.Warn("an agent has not said whether a job had ended", "task", q.task, "error", err)
		default:
			answered = time.Now()
		}
		found.task = q.task
		r.mu.Lock()
		r.found = append(r.found, found)
		r.mu.Unlock()
	}
}

// next takes an agent's first query. If there is none, its worker has to return.
func (r *resultReader) next(agent mesos.URL) (q query, more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	queue := r.queues[agent]
	if len(queue) == 0 {
		delete(r.queues, agent)
		return query{}, false
	}
	r.queues[agent] = queue[1:]
	return queue[0], true
}

// findBy tries until the deadline, unless the agent refuses for good.
func (r *resultReader) findBy(deadline time.Time, q query) (finding, error) {
	ctx, cancel := context.WithDeadline(r.ctx, deadline)
	defer cancel()
	for {
		found, err := r.find(ctx, q)
		if refusal, _ := errors.AsType[*scheduler.Refusal](err); err == nil || refusal != nil && refusal.StatusCode < http.StatusInternalServerError {
			return found, err
		}
		select {
		case <-time.After(resultPause):
		case <-ctx.Done():
			return finding{}, err
		}
	}
}

func (r *resultReader) find(ctx context.Context, q query) (found finding, err error) {
	folder := q.folder
	if q.sandbox != "" {
		folder = path.Join(q.sandbox, "output", q.task)
		_, started, err := r.read(ctx, q.agent, path.Join(folder, "stdout"))
		if err != nil {
			return finding{}, err
		}
		if !started {
			// That proves nothing unless the agent serves the sandbox under this name.
			_, served, err := r.read(ctx, q.agent, path.Join(q.sandbox, "stdout"))
			return finding{neverStarted: served}, err
		}
		found.folder = folder
	}
	if folder == "" {
		return finding{}, nil
	}
	data, _, err := r.read(ctx, q.agent, path.Join(folder, api.ResultFile))
	var result api.Result
	if json.Unmarshal(data, &result) == nil && result.Version == api.Version {
		found.result = &result
	}
	return found, err
}

func (r *resultReader) read(ctx context.Context, agent mesos.URL, file string) (data []byte, exists bool, err error) {
	data, err = r.files.ReadFile(ctx, agent, file, 0)
	if refusal, _ := errors.AsType[*scheduler.Refusal](err); refusal != nil && refusal.StatusCode == http.StatusNotFound {
		return nil, false, nil
	}
	return data, err == nil, err
}
