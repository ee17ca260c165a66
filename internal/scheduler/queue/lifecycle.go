package queue

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/results"
	"github.com/hotbay/hotbay/internal/scheduler/store"
	"github.com/hotbay/hotbay/mesos"
)

// lifecycle takes jobs from state to state, and owns the fleet that runs their tasks.
// The usual way is from the top down: launch, update, apply, conclude, end. What
// follows end is for launches, executors and agents that fail.
type lifecycle struct {
	table *table
	// fleet is used only in rounds, but for Wake.
	fleet   *framework.Fleet
	results *results.Reader
	policy  func() config.Policy
	log     *slog.Logger
}

// resume makes a fleet for the stored framework, and tells it of the tasks that may be running.
func (l *lifecycle) resume(config framework.Config) {
	config.ID = l.table.FrameworkID
	l.fleet = framework.NewFleet(config)
	for _, j := range l.table.active {
		if j.Lost != nil {
			l.results.Ask(j.resultQuery(config.ID))
		} else if j.hasTask() {
			l.fleet.Resume(j.Task(j.Last().Task), mesos.ID{Value: j.Last().AgentID})
		}
	}
}

// launch starts an attempt on an agent other than those avoided. It returns nil if the
// job no longer waits.
func (l *lifecycle) launch(j *job, avoided []string) *framework.Wait {
	var agent framework.Agent
	err := j.prepareTask(avoided)
	if err == nil {
		agent, err = l.fleet.Place(*j.task)
	}
	if wait, ok := errors.AsType[*framework.Wait](err); ok {
		return wait
	}
	l.table.adoptPoint(j)
	if err != nil {
		l.end(j, jobs.Failed, api.CauseInvalidSpec, err.Error())
		return nil
	}
	task := j.task
	j.reclaiming = false
	j.Attempts = append(j.Attempts, jobs.Attempt{Task: task.ID, AgentID: agent.ID.Value, Hostname: agent.Hostname})
	j.Outputs = append(j.Outputs, store.Output{Agent: agent.URL, Streams: slices.Contains(agent.Report.Features, api.FeatureStreams)})
	j.SlurmKey = ""
	if j.Slurm != nil && slices.Contains(agent.Report.Features, api.FeatureSlurmAdoption) {
		j.SlurmKey = task.Spec.Slurm.Key
	}
	j.trimAttempts()
	j.Launches++
	j.setState(jobs.Starting, "")
	l.table.markChanged(j)
	return nil
}

// update takes a status from Mesos. A task that is not a job's current one has
// been given up, and must not run beside its successor.
func (l *lifecycle) update(status mesos.TaskStatus) {
	task := status.TaskID.Value
	switch j := l.table.live[jobs.OfTask(task)]; {
	case j == nil || j.State == jobs.Waiting || j.Last().Task != task:
		l.fleet.Kill(task)
	case j.Lost == nil:
		l.apply(j, status)
	}
}

// apply follows a job's current attempt.
func (l *lifecycle) apply(j *job, status mesos.TaskStatus) {
	defer l.table.markChanged(j)
	j.observe(status)
	outcome := j.judge(status, !j.attempt().Started.IsZero())
	cascade := status.State.Terminal() && j.noteUnplug(status) && !j.Service
	switch {
	case status.State == mesos.TaskUnreachable:
		l.awaitAgent(j, status)
	case outcome == framework.Pending:
		if !j.Unreachable.IsZero() || status.Source == mesos.SourceExecutor {
			j.Unreachable = time.Time{}
			j.Reason = ""
		}
		if status.State == mesos.TaskStarting && status.Source == mesos.SourceExecutor {
			j.Reason = status.Message
		} else if deadline := status.Labels.Get(api.DeadlineLabel); deadline != "" && status.State == mesos.TaskRunning {
			j.Reason = "Slurm lets it run until " + deadline
		}
	case cascade:
		status.Message += "; it has lost two different devices in a row, so it is not given a third: if it resets its board, see replug_wait and usb_ports"
		l.conclude(j, status, framework.Done)
	case outcome == framework.Unlaunched && !wasRefused(status):
		j.forgetAttempt()
		l.requeue(j)
	case outcome == framework.Unlaunched, outcome == framework.Disrupted && j.neverRan(status):
		l.relaunch(j, status)
	case outcome == framework.Disrupted && causeOf(status) == "" && j.output().Agent != (mesos.URL{}):
		j.Lost = &status
		j.Reason = "its executor is gone, and " + j.attempt().Hostname + " is being asked whether the job had ended"
		l.results.Ask(j.resultQuery(l.table.FrameworkID))
	default:
		l.conclude(j, status, outcome)
	}
}

// conclude ends an attempt, and the job too unless it is to be placed again.
func (l *lifecycle) conclude(j *job, status mesos.TaskStatus, outcome framework.Outcome) {
	attempt := j.endAttempt(status)
	cause := causeOf(status)
	if !attempt.Started.IsZero() {
		l.table.Usage.Charge(&j.Job, attempt.Ended.Sub(attempt.Started), l.policy().HalfLife)
	}
	if outcome == framework.Disrupted && j.isOrphanedBy(status) {
		l.orphan(j, status)
		return
	} else if j.hasNothingToAdopt(status) {
		l.resubmit(j)
		return
	}
	j.SlurmKey, j.Adoption = "", nil
	attempt.Preempted = outcome == framework.Preempted
	again := j.Kill == nil && (attempt.Preempted || outcome == framework.Disrupted && j.tries() <= j.Retries)
	if again && !j.Service && !j.Fed && j.Lease == 0 || j.comesBack(status, outcome) {
		l.log.Info("a job is placed again", "job", j.ID, "agent", attempt.Hostname, "why", attempt.Message)
		if isHostFault(cause) {
			j.backoff.avoid(attempt.AgentID, longestPause)
		}
		var reason string
		if j.Service {
			reason = j.beginPause(cause)
		}
		l.requeue(j)
		j.Reason = cmp.Or(reason, j.Reason)
		return
	}

	if code, err := strconv.Atoi(status.Labels.Get(api.ExitLabel)); err == nil {
		j.ExitCode = &code
	}
	switch {
	case status.State == mesos.TaskFinished:
		l.end(j, jobs.Finished, cause, attempt.Message)
	case j.Lease != 0 && (cause == api.CauseTimeLimit || j.Kill != nil && j.Kill.Expired):
		j.ExitCode = nil
		l.end(j, jobs.Finished, jobs.CauseLeaseExpired, fmt.Sprintf("its lease of %s has expired", time.Duration(j.Lease)))
	case j.Kill != nil && cause != api.CauseExited:
		l.endKilled(j)
	case again && j.Lease != 0:
		l.end(j, jobs.Failed, cause, attempt.Message+"; a lease does not move to other devices")
	case again:
		l.end(j, jobs.Failed, cause, attempt.Message+"; it has had input, so it is not run again")
	case outcome == framework.Disrupted:
		l.end(j, jobs.Failed, cause, attempt.Message+"; no retry is left")
	case status.State == mesos.TaskKilled:
		l.end(j, jobs.Killed, cause, attempt.Message)
	default:
		l.end(j, jobs.Failed, cause, attempt.Message)
	}
}

// end is, for an array, the end of the points that have not started.
func (l *lifecycle) end(j *job, state jobs.State, cause api.Cause, reason string) {
	if j.Array != nil {
		l.table.dropPoints(j, state, cause, reason)
		return
	}
	l.retire(j, state, cause, reason)
	l.table.countPoint(j)
}

func (l *lifecycle) retire(j *job, state jobs.State, cause api.Cause, reason string) {
	reason = shorten(reason, maxEndReason)
	j.setState(state, reason)
	j.Cause = cause
	j.Ended = time.Now()
	j.Env = nil // it may hold secrets, and is of no more use
	l.table.retire(j)
	l.log.Info("a job has ended", "job", j.ID, "user", j.User, "state", state, "reason", reason)
}

// requeue keeps the job's place in the queue.
func (l *lifecycle) requeue(j *job) {
	j.setState(jobs.Waiting, "")
	j.Unreachable = time.Time{}
	if j.Kill != nil && j.Adoption == nil {
		l.endKilled(j)
	}
	l.table.file(j)
}

// relaunch places a job again, at no cost, after a launch that never ran. Only a host's
// fault stays among the attempts, since someone has to mend that.
func (l *lifecycle) relaunch(j *job, status mesos.TaskStatus) {
	attempt := j.endAttempt(status)
	l.log.Info("a launch has not run", "job", j.ID, "agent", attempt.Hostname, "why", attempt.Message)
	j.backoff.refused(*attempt, causeOf(status))
	switch {
	case j.backoff.refusals >= maxRefusals && j.Kill == nil && !j.Service:
		l.end(j, jobs.Failed, causeOf(status), fmt.Sprintf("%s; %d launches in a row have not run", attempt.Message, maxRefusals))
		return
	case isHostFault(causeOf(status)):
		j.Unstarted++
	default:
		j.forgetAttempt()
	}
	l.requeue(j)
}

// takeResults ends the attempts whose executor is gone, by what their agents have of them.
func (l *lifecycle) takeResults() {
	for _, answer := range l.results.Take() {
		j := l.table.live[jobs.OfTask(answer.Task)]
		if j == nil || j.Lost == nil || j.Last().Task != answer.Task {
			continue // a job may have been asked about twice
		}
		lost := *j.Lost
		j.Lost = nil
		if answer.Folder != "" {
			j.output().Folder = answer.Folder
			j.attempt().Started = cmp.Or(j.attempt().Started, timeOf(lost))
		}
		if answer.NeverStarted && j.Slurm == nil {
			l.relaunch(j, lost)
		} else {
			status := answer.StatusOr(lost, j.Kill != nil)
			l.conclude(j, status, j.judge(status, true))
		}
		l.table.markChanged(j)
	}
}

// awaitAgent gives a job up only on the master's fresh word. It is not placed
// again, since it might then run twice.
func (l *lifecycle) awaitAgent(j *job, status mesos.TaskStatus) {
	trouble := j.attempt().Hostname + " is unreachable"
	if status.Source == mesos.SourceAgent { // the fleet has found that out, and says how
		trouble += ": " + status.Message
	}
	j.Unreachable = cmp.Or(j.Unreachable, time.Now())
	j.Reason = trouble + ", and the job may still be running there"
	if j.SlurmKey != "" && l.hasNewAgent(j) {
		status.Message = j.attempt().Hostname + " is back as another agent"
		l.conclude(j, status, framework.Disrupted)
	} else if j.Kill != nil || time.Since(j.Unreachable) >= l.policy().LostAfter {
		l.fleet.Kill(j.attempt().Task)
		status.Message = trouble + "; the job will be killed if that comes back"
		status.Labels.Labels = []mesos.Label{{Key: api.CauseLabel, Value: string(jobs.CauseLost)}}
		l.conclude(j, status, framework.Done)
	}
}

// loseAll takes every task to be gone.
func (l *lifecycle) loseAll(why error) {
	for _, j := range l.table.active {
		if j.hasTask() && j.Lost == nil {
			l.apply(j, mesos.TaskStatus{State: mesos.TaskGone, Message: why.Error()})
		}
	}
}
