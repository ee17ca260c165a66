package queue

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
	"github.com/hotbay/hotbay/mesos"
)

// A job in Slurm's queue outlives its executor. The job's next task then goes to the
// same head node with the same key, and adopts it. That uses no retry.
//
// That task never submits. If it finds nothing, and no Slurm job was ever heard of, the
// job goes back to the queue, from where any head node can take it.

// maxAdoptions stops a job that takes each of its executors down.
const maxAdoptions = 100

// nextSlurmJob is the slurm section of the job's next task.
func (j *job) nextSlurmJob() *api.SlurmJob {
	next := *j.Slurm
	next.Key = cmp.Or(j.SlurmKey, rand.Text())
	next.AdoptOnly = j.Adoption != nil
	return &next
}

// isInSlurm reports whether the job is known to have a Slurm job, or may have one that no task follows.
func (j *job) isInSlurm() bool {
	return j.Adoption != nil || j.SlurmKey != "" && j.Last().SlurmJob != ""
}

// judge is [framework.Judge], but it does not let go of a job that is in Slurm. A host that
// has just booted may not know its users yet.
func (j *job) judge(status mesos.TaskStatus, started bool) framework.Outcome {
	outcome := framework.Judge(status, started)
	if j.isInSlurm() && (outcome == framework.Unlaunched || causeOf(status) == api.CauseUnknownUser) {
		return framework.Disrupted
	}
	return outcome
}

// isOrphanedBy reports whether an attempt that was disrupted may have left its job in Slurm.
func (j *job) isOrphanedBy(status mesos.TaskStatus) bool {
	executorGone := causeOf(status) == "" || causeOf(status) == api.CauseShutdown
	return j.SlurmKey != "" && (executorGone || j.Adoption != nil)
}

// mayHideUpdates reports whether a task that has ended with that status may have sent
// updates that will never arrive. Only its own agent delivers them all, in order.
func mayHideUpdates(status mesos.TaskStatus) bool {
	fromAgent := status.State.Terminal() && (status.Source == mesos.SourceAgent || status.Source == mesos.SourceExecutor)
	neverLaunched := status.State == mesos.TaskError || framework.Judge(status, false) == framework.Unlaunched
	return !fromAgent && !neverLaunched
}

// orphan has a job whose attempt has ended wait for adoption.
func (l *lifecycle) orphan(j *job, status mesos.TaskStatus) {
	attempt := j.attempt()
	l.log.Info("a job waits for adoption", "job", j.ID, "agent", attempt.Hostname, "why", attempt.Message)
	if j.Adoption != nil { // this attempt has not adopted it
		j.backoff.refused(*attempt, "")
		j.forgetAttempt()
	} else {
		attempt.Orphaned = true
		j.Adoption = &store.Adoption{Host: attempt.Hostname, Submitted: attempt.SlurmJob != "", Held: attempt.SlurmJob == ""}
		j.backoff = backoff{}
	}
	if mayHideUpdates(status) {
		j.Adoption.Held = false
	}
	l.requeue(j)
}

// hasNothingToAdopt reports whether a task has looked in vain for a Slurm job that was never heard of.
func (j *job) hasNothingToAdopt(status mesos.TaskStatus) bool {
	return j.Adoption != nil && !j.Adoption.Submitted && j.Last().Started.IsZero() && causeOf(status) == api.CauseSlurmCancelled
}

// resubmit follows a task that had nothing to adopt. That is free only if the job cannot have run.
func (l *lifecycle) resubmit(j *job) {
	j.forgetAttempt()
	j.attempt().Orphaned = j.Adoption.Held
	l.endAdoption(j, j.Adoption.Host+" has no Slurm job to adopt, and the job may have run while its updates were lost")
}

// endAdoption has an orphan wait like any other job, or fail for that reason if it has no retry
// left. It keeps its key, so that a Slurm job which turns up is still adopted.
func (l *lifecycle) endAdoption(j *job, why string) {
	j.Adoption, j.orphaned = nil, time.Time{}
	j.backoff = backoff{}
	l.table.markChanged(j)
	if j.Kill == nil && j.tries() > j.Retries {
		l.end(j, jobs.Failed, jobs.CauseLost, why+"; no retry is left")
		return
	}
	l.requeue(j)
}

// placeOrphans comes before any other job is placed, since those jobs have had their turn.
func (l *lifecycle) placeOrphans() {
	for _, j := range l.table.active {
		if j.Adoption != nil && j.State == jobs.Waiting {
			l.placeOrphan(j)
		}
	}
	l.keepRoomForOrphans()
}

// placeOrphan launches the task that is to adopt the job, or notes why that waits.
func (l *lifecycle) placeOrphan(j *job) {
	if len(j.avoided()) > 0 || j.adoptions() > maxAdoptions {
		return
	}
	wait := l.launch(j, nil)
	if wait == nil {
		return
	}
	reason := "its Slurm job waits for an executor on " + j.Adoption.Host + " to adopt it"
	if !wait.Unmet { // else the reason may be that of another host
		reason += ": " + shorten(wait.Reason, maxWaitReason)
	}
	if j.Reason != reason {
		j.Reason = reason
		l.table.notify(j)
	}
}

// keepRoomForOrphans sets aside, for this round, what the tasks that are to adopt jobs will
// need. Other jobs would take that, and the Slurm jobs would then be cancelled.
func (l *lifecycle) keepRoomForOrphans() {
	// owed counts the jobs that have a key by their host, and placed those with a task by its agent.
	owed, placed := map[string]int{}, map[string]int{}
	for _, j := range l.table.active {
		switch {
		case j.State == jobs.Waiting && j.Adoption != nil:
			owed[j.Adoption.Host]++
		case j.hasTask() && j.SlurmKey != "":
			owed[j.Last().Hostname]++ // the host may be back as another agent
			if j.Lost == nil && j.Unreachable.IsZero() {
				placed[j.Last().AgentID]++
			}
		}
	}
	if len(owed) == 0 {
		return
	}
	for _, agent := range l.fleet.Agents() {
		if n := float64(owed[agent.Hostname] - placed[agent.ID.Value]); n > 0 {
			l.fleet.SetAside(agent.ID, map[string]float64{"cpus": n * jobs.HeadCPUs, "mem": n * jobs.HeadMem})
		}
	}
}

// adoptions counts the attempts that have left the job for another to adopt.
func (j *job) adoptions() (n int) {
	for _, attempt := range j.Attempts {
		if attempt.Orphaned {
			n++
		}
	}
	return n
}

// checkAdoption gives an orphan up. One that is known to be in Slurm is not placed again,
// since it would then run twice. Any other uses a retry.
func (l *lifecycle) checkAdoption(j *job) {
	j.orphaned = cmp.Or(j.orphaned, time.Now())
	var why string
	switch limit := l.policy().LostAfter; {
	case time.Since(j.orphaned) >= limit:
		why = fmt.Sprintf("no executor on %s has adopted its Slurm job within %s", j.Adoption.Host, limit)
	case j.adoptions() > maxAdoptions:
		why = fmt.Sprintf("it has lost its executor more than %d times", maxAdoptions)
	default:
		return
	}
	if !j.Adoption.Submitted {
		j.attempt().Orphaned = false
		l.endAdoption(j, why)
		return
	}
	state := jobs.Failed
	if j.Kill != nil {
		state = jobs.Killed
	}
	l.end(j, state, jobs.CauseLost, why+"; an executor there will cancel the job")
}

// hasNewAgent reports whether the host of the job's attempt is back under another id,
// as it may be after a reboot.
func (l *lifecycle) hasNewAgent(j *job) bool {
	return slices.ContainsFunc(l.fleet.Agents(), func(agent framework.Agent) bool {
		return agent.Hostname == j.attempt().Hostname && agent.ID.Value != j.attempt().AgentID && agent.Problem == ""
	})
}
