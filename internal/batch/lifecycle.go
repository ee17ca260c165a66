package batch

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
)

// start notes that a waiting job has been placed.
func (s *Scheduler) start(r *record, agent framework.Agent) {
	r.Attempts = append(r.Attempts, jobs.Attempt{Task: r.nextTask(), AgentID: agent.ID.Value, Hostname: agent.Hostname})
	r.Outputs = append(r.Outputs, output{Agent: agent.URL})
	r.Launches++
	r.State, r.Reason, r.Unmet = jobs.Starting, "", false
	s.changeIn(r)
}

// changeIn has the job stored at the end of the round.
func (s *Scheduler) changeIn(r *record) {
	s.unsaved[r.ID] = r
	s.touch(r)
}

// update takes a status from Mesos. A task that is not a job's current one has
// been given up, and must not run beside its successor.
func (s *Scheduler) update(status mesos.TaskStatus) {
	task := status.TaskID.Value
	switch r := s.live[jobOf(task)]; {
	case r == nil || r.State == jobs.Waiting || r.Last().Task != task:
		s.fleet.Kill(task)
	case r.Lost == nil:
		s.apply(r, status)
	}
}

// apply follows a job's current attempt.
func (s *Scheduler) apply(r *record, status mesos.TaskStatus) {
	defer s.changeIn(r)
	last := len(r.Attempts) - 1
	attempt := &r.Attempts[last]
	if ids := status.Labels.Get(api.DevicesLabel); ids != "" {
		attempt.Devices = strings.Split(ids, ",")
	}
	if ids := status.Labels.Get(api.BorrowedLabel); ids != "" {
		attempt.Borrowed = strings.Split(ids, ",")
	}
	attempt.SlurmJob = cmp.Or(status.Labels.Get(api.SlurmJobLabel), attempt.SlurmJob)
	r.Outputs[last].Folder = cmp.Or(status.Labels.Get(api.OutputLabel), r.Outputs[last].Folder)
	if attempt.Started.IsZero() && (status.State == mesos.TaskRunning || r.Outputs[last].Folder != "") {
		attempt.Started, r.State = timeOf(status), jobs.Running
		r.backoff.refusals = 0
	}

	switch outcome := framework.Judge(status, !attempt.Started.IsZero()); {
	case status.State == mesos.TaskUnreachable:
		s.awaitAgent(r, status)
	case outcome == framework.Pending:
		if !r.Unreachable.IsZero() || status.Source == mesos.SourceExecutor {
			r.Unreachable, r.Reason = time.Time{}, ""
		}
		if status.State == mesos.TaskStarting && status.Source == mesos.SourceExecutor {
			r.Reason = status.Message
		}
	case outcome == framework.Unlaunched && !wasRefused(status):
		r.forgetAttempt()
		s.requeue(r)
	case outcome == framework.Unlaunched, outcome == framework.Disrupted && neverRan(r, status):
		s.relaunch(r, status)
	case outcome == framework.Disrupted && causeOf(status) == "" && r.Outputs[last].Agent != (mesos.URL{}):
		r.Lost, r.Reason = &status, "its executor is gone, and "+attempt.Hostname+" is being asked whether the job had ended"
		s.results.ask(queryOf(r, s.frameworkID))
	default:
		s.conclude(r, status, outcome)
	}
}

func causeOf(status mesos.TaskStatus) api.Cause { return api.Cause(status.Labels.Get(api.CauseLabel)) }

// wasRefused is true if the agent itself has dropped a launch, which it may well do again.
func wasRefused(status mesos.TaskStatus) bool {
	return status.State == mesos.TaskDropped && status.Source == mesos.SourceAgent
}

// neverRan is true if a terminal update proves that the command has not run. An executor
// knows that, except of a Slurm job, which may start and end between two polls.
func neverRan(r *record, status mesos.TaskStatus) bool {
	turnedAway := status.State == mesos.TaskDropped || status.State == mesos.TaskError
	return r.Last().Started.IsZero() && (turnedAway || causeOf(status) != "" && r.Slurm == nil)
}

// relaunch places a job again, at no cost, after a launch that never ran. Only a host's
// fault stays among the attempts, since someone has to mend that.
func (s *Scheduler) relaunch(r *record, status mesos.TaskStatus) {
	attempt := r.endAttempt(status)
	s.Log.Info("a launch has not run", "job", r.ID, "agent", attempt.Hostname, "why", attempt.Message)
	r.backoff.refused(*attempt, causeOf(status))
	switch {
	case r.backoff.refusals >= maxRefusals && r.Kill == nil:
		s.end(r, jobs.Failed, causeOf(status), fmt.Sprintf("%s; %d launches in a row have not run", attempt.Message, maxRefusals))
		return
	case isHostFault(causeOf(status)):
		r.Unstarted++
	default:
		r.forgetAttempt()
	}
	s.requeue(r)
}

// settle ends an attempt whose executor is gone, by what its agent has of it.
func (s *Scheduler) settle(r *record, found finding) {
	defer s.changeIn(r)
	lost, last := *r.Lost, len(r.Attempts)-1
	r.Lost = nil
	if found.neverStarted && r.Slurm == nil {
		s.relaunch(r, lost)
		return
	}
	if found.folder != "" {
		r.Outputs[last].Folder = found.folder
		r.Attempts[last].Started = cmp.Or(r.Attempts[last].Started, timeOf(lost))
	}
	status := found.statusOr(lost, r.Kill != nil)
	s.conclude(r, status, framework.Judge(status, true))
}

// timeOf goes by the executor's clock, since the update may have waited for
// the scheduler to come back.
func timeOf(status mesos.TaskStatus) time.Time {
	if then := time.UnixMicro(int64(status.Timestamp * 1e6)); status.Timestamp > 0 && then.Before(time.Now()) {
		return then
	}
	return time.Now()
}

// conclude ends an attempt, and the job too unless it is to be placed again.
func (s *Scheduler) conclude(r *record, status mesos.TaskStatus, outcome framework.Outcome) {
	attempt, cause := r.endAttempt(status), causeOf(status)
	if !attempt.Started.IsZero() {
		s.charge(r, attempt.Ended.Sub(attempt.Started))
	}
	attempt.Preempted = outcome == framework.Preempted
	if r.Kill == nil && (attempt.Preempted || outcome == framework.Disrupted && r.tries() <= r.Retries) {
		s.Log.Info("a job is placed again", "job", r.ID, "agent", attempt.Hostname, "why", attempt.Message)
		if isHostFault(cause) {
			r.backoff.avoid(attempt.AgentID, longestPause)
		}
		s.requeue(r)
		return
	}

	if code, err := strconv.Atoi(status.Labels.Get(api.ExitLabel)); err == nil {
		r.ExitCode = &code
	}
	switch {
	case status.State == mesos.TaskFinished:
		s.end(r, jobs.Finished, cause, attempt.Message)
	case r.Kill != nil && cause != api.CauseExited:
		s.endKilled(r)
	case outcome == framework.Disrupted:
		s.end(r, jobs.Failed, cause, attempt.Message+"; no retry is left")
	case status.State == mesos.TaskKilled:
		s.end(r, jobs.Killed, cause, attempt.Message)
	default:
		s.end(r, jobs.Failed, cause, attempt.Message)
	}
}

// requeue keeps the job's place in the queue.
func (s *Scheduler) requeue(r *record) {
	if r.State, r.Reason, r.Unreachable = jobs.Waiting, "", (time.Time{}); r.Kill != nil {
		s.endKilled(r)
	}
}

func (s *Scheduler) endKilled(r *record) {
	s.end(r, jobs.Killed, api.CauseKilled, r.Kill.By+" asked for it to be killed")
}

func (s *Scheduler) end(r *record, state jobs.State, cause api.Cause, reason string) {
	// The environment may hold secrets, and is of no more use.
	r.State, r.Cause, r.Reason, r.Unmet, r.Ended, r.Env = state, cause, reason, false, time.Now(), nil
	delete(s.live, r.ID)
	s.history.add(r)
	s.changeIn(r)
	s.Log.Info("a job has ended", "job", r.ID, "user", r.User, "state", state, "reason", reason)
}

// awaitAgent gives a job up only on the master's fresh word. It is not placed
// again, since it might then run twice.
func (s *Scheduler) awaitAgent(r *record, status mesos.TaskStatus) {
	attempt := r.Last()
	trouble := attempt.Hostname + " is unreachable"
	if status.Source == mesos.SourceAgent { // the fleet's own finding
		trouble += ": " + status.Message
	}
	r.Unreachable, r.Reason = cmp.Or(r.Unreachable, time.Now()), trouble+", and the job may still be running there"
	if r.Kill != nil || time.Since(r.Unreachable) >= s.Policy().LostAfter {
		s.fleet.Kill(attempt.Task)
		status.Message = trouble + "; the job will be killed if that comes back"
		status.Labels.Labels = []mesos.Label{{Key: api.CauseLabel, Value: string(jobs.CauseLost)}}
		s.conclude(r, status, framework.Done)
	}
}

// pursueKills carries out what has been asked for.
func (s *Scheduler) pursueKills() {
	for _, r := range s.live {
		switch {
		case r.Kill == nil:
		case r.State == jobs.Waiting:
			s.endKilled(r)
		case r.Kill.Interrupt:
			s.fleet.Interrupt(r.Last().Task)
		default:
			s.fleet.Kill(r.Last().Task)
		}
	}
}
