package queue

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/results"
	"github.com/hotbay/hotbay/internal/scheduler/store"
	"github.com/hotbay/hotbay/mesos"
)

// job is a stored record, and what a restart may forget of it.
type job struct {
	store.Record
	// kind and turn are set while it waits only for its turn, and alarm while the table has one for it.
	kind  *kind
	turn  turn
	alarm time.Time
	// task is its next, once that has been checked.
	task *framework.Task
	// reclaiming is true once borrowers have been asked to make way for its next task.
	reclaiming bool
	backoff    backoff
	// points are those of an array that have a record and have not ended. next is the one to launch, or nil.
	points map[*job]bool
	next   *job
	// heard is when its client was last heard of, or when this scheduler first looked.
	heard time.Time
	// orphaned is since when this scheduler has known it to need adoption.
	orphaned time.Time
}

func (j *job) nextTask() string { return fmt.Sprintf("job-%d.%d", j.ID, j.Launches+1) }

// prepareTask makes the job's next task, once for all the rounds in which it waits.
func (j *job) prepareTask(avoided []string) error {
	if j.task != nil {
		return nil
	}
	task := j.Task(j.nextTask())
	if j.Slurm != nil {
		task.Spec.Slurm = j.nextSlurmJob()
	}
	if j.Adoption != nil {
		head, err := api.ParseConstraint("hostname=" + j.Adoption.Host)
		if err != nil {
			return &framework.Wait{Reason: err.Error()}
		}
		task.Where = []api.Constraint{head}
		task.Earmark = false // keepRoomForOrphans does that
	}
	for _, agent := range avoided {
		if elsewhere, err := api.ParseConstraint("id!=" + agent); err == nil {
			task.Where = append(slices.Clip(task.Where), elsewhere)
		}
	}
	task, err := task.Prepare()
	if err == nil {
		j.task = &task
	}
	return err
}

// attempt and output are the latest, and there must be one.
func (j *job) attempt() *jobs.Attempt { return &j.Attempts[len(j.Attempts)-1] }
func (j *job) output() *store.Output  { return &j.Outputs[len(j.Outputs)-1] }

func (j *job) setState(state jobs.State, reason string) {
	j.State, j.Reason = state, reason
	j.Unmet = false
}

// observe notes what a status says of the latest attempt: what that holds, and whether it has started.
func (j *job) observe(status mesos.TaskStatus) {
	attempt, output := j.attempt(), j.output()
	if ids := status.Labels.Get(api.DevicesLabel); ids != "" {
		attempt.Devices = strings.Split(ids, ",")
	}
	if names := status.Labels.Get(api.NamesLabel); names != "" {
		attempt.DeviceNames = strings.Split(names, ",")
	}
	if ids := status.Labels.Get(api.BorrowedLabel); ids != "" {
		attempt.Borrowed = strings.Split(ids, ",")
	}
	attempt.SlurmJob = cmp.Or(status.Labels.Get(api.SlurmJobLabel), attempt.SlurmJob)
	if attempt.SlurmJob != "" {
		j.Adoption, j.orphaned = nil, time.Time{}
	}
	output.Folder = cmp.Or(status.Labels.Get(api.OutputLabel), output.Folder)
	if attempt.Started.IsZero() && (status.State == mesos.TaskRunning || output.Folder != "") {
		attempt.Started = timeOf(status)
		j.State = jobs.Running
		j.backoff.refusals = 0
	}
	// After a restart, the master's answer may come first, and that has the time of the question.
	if then := timeOf(status); status.State == mesos.TaskRunning && status.Source == mesos.SourceExecutor && then.Before(attempt.Started) {
		attempt.Started = then
	}
}

// endAttempt notes how the latest attempt has ended, and returns it.
func (j *job) endAttempt(status mesos.TaskStatus) *jobs.Attempt {
	j.attempt().Ended = timeOf(status)
	if j.attempt().Ended.Before(j.attempt().Started) { // the start may be only when it was learnt of
		j.attempt().Ended = j.attempt().Started
	}
	j.attempt().Message = fmt.Sprintf("%.2000s", cmp.Or(status.Message, string(status.State)))
	j.attempt().Usage = api.UsageOf(status.Labels.Get)
	return j.attempt()
}

// noteUnplug follows each attempt. It reports whether the job has now lost two different
// devices in a row, and so may be what makes them go.
func (j *job) noteUnplug(status mesos.TaskStatus) (second bool) {
	if causeOf(status) != api.CauseDeviceRemoved && j.attempt().Started.IsZero() {
		return false
	}
	before := j.Unplugged
	j.Unplugged = ""
	if causeOf(status) == api.CauseDeviceRemoved {
		// An earlier executor does not say which device it was.
		j.Unplugged = j.attempt().AgentID + "/" + cmp.Or(status.Labels.Get(api.UnpluggedLabel), strings.Join(j.attempt().Devices, ","))
	}
	return before != "" && j.Unplugged != "" && j.Unplugged != before
}

// forgetAttempt drops the latest, which never ran.
func (j *job) forgetAttempt() {
	last := len(j.Attempts) - 1
	j.Attempts, j.Outputs = j.Attempts[:last], j.Outputs[:last]
}

// tries counts the attempts that use up retries.
func (j *job) tries() (n int) {
	for _, attempt := range j.Attempts {
		if !attempt.Preempted && !attempt.Orphaned {
			n++
		}
	}
	return n - j.Unstarted
}

// neverRan is true if a terminal update proves that the command has not run. An executor
// knows that, except of a Slurm job, which may start and end between two polls.
func (j *job) neverRan(status mesos.TaskStatus) bool {
	turnedAway := status.State == mesos.TaskDropped || status.State == mesos.TaskError
	return j.Last().Started.IsZero() && !j.isInSlurm() && (turnedAway || causeOf(status) != "" && j.Slurm == nil)
}

// resultQuery asks for the result of a job that is Lost.
func (j *job) resultQuery(frameworkID mesos.ID) results.Query {
	q := results.Query{Task: j.Last().Task, Agent: j.output().Agent, Folder: j.output().Folder}
	if executor := j.Lost.ExecutorID.Value; q.Folder == "" && executor != "" && j.Last().Started.IsZero() {
		q.Sandbox = path.Join("/frameworks", frameworkID.Value, "executors", executor, "runs/latest")
	}
	return q
}

// hasTask is true from a launch until the attempt has ended.
func (j *job) hasTask() bool {
	return j.Array == nil && (j.State == jobs.Starting || j.State == jobs.Running)
}

// isReady reports whether there is something to launch, which nothing of the job's own holds back.
func (j *job) isReady(now time.Time) bool {
	if len(j.Awaits) > 0 || j.Ready.After(now) {
		return false
	}
	if j.Array != nil {
		return j.Progress.Waiting > 0 && !j.isThrottled()
	}
	return j.State == jobs.Waiting
}

func (j *job) avoided() []string { return j.backoff.avoided(j.retries()) }
func (j *job) givenUp() []string { return j.backoff.givenUp(j.retries()) }

func byID(a, b *job) int { return cmp.Compare(a.ID, b.ID) }

func byAlarm(a, b *job) int { return cmp.Or(a.alarm.Compare(b.alarm), byID(a, b)) }

func byEnd(a, b *job) int { return cmp.Or(a.Ended.Compare(b.Ended), byID(a, b)) }

func causeOf(status mesos.TaskStatus) api.Cause { return api.Cause(status.Labels.Get(api.CauseLabel)) }

// wasRefused is true if the agent itself has dropped a launch, which it may well do again.
func wasRefused(status mesos.TaskStatus) bool {
	return status.State == mesos.TaskDropped && status.Source == mesos.SourceAgent
}

// timeOf goes by the executor's clock, since the update may have waited for
// the scheduler to come back.
func timeOf(status mesos.TaskStatus) time.Time {
	if then := time.UnixMicro(int64(status.Timestamp * 1e6)); status.Timestamp > 0 && then.Before(time.Now()) {
		return then
	}
	return time.Now()
}
