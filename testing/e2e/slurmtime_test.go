package e2e

import (
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

func limited(info mesos.TaskInfo, limit time.Duration) mesos.TaskInfo {
	info.MaxCompletionTime = &mesos.DurationInfo{Nanoseconds: limit}
	return info
}

const checkpoints = `trap "echo saved; exit 1" TERM; echo ready; sleep 600 & wait`

func TestAPlaceholderAsksForItsTasksTime(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{conf: []string{"MaxTime=INFINITE", "DefaultTime=1 MaxTime=120"}})
	s.reserve("starttime=now+200minutes duration=60 flags=maint nodes=ALL")
	a := s.start()
	for id, c := range map[string]struct {
		limit time.Duration
		want  string
		told  bool
	}{"short": {10 * time.Minute, "11:00", false}, "longest": {2 * time.Hour, "2:00:00", true}, "open": {0, "2:00:00", true}} {
		info := withResources(task(id, forever), 1, 64)
		if c.limit > 0 {
			info = limited(info, c.limit)
		}
		a.run(info)
		wantEqual(t, id+"'s limit", s.run("squeue", "-h", "-j", a.label(id, api.SlurmJobLabel), "-o", "%l"), c.want)
		wantEqual(t, "whether "+id+" is told of it", a.label(id, api.DeadlineLabel) != "", c.told)
		a.kill(id)
	}
	a.launch(limited(task("never", "true"), 3*time.Hour))
	a.ends("never", mesos.TaskError, api.CauseSlurmRefused, "no time limit over 2h0m0s")

	wantIn(t, s.run("scontrol", "update", "reservationname=planned", "starttime=now+30minutes"), "updated")
	a.launch(limited(task("later", "true"), time.Hour))
	a.ends("later", mesos.TaskDropped, api.CauseSlurmBusy)
	a.finish(limited(task("sooner", "true"), time.Minute))
}

func TestATaskGetsItsGraceBeforeItsPlaceholderEnds(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{})
	a := s.start()
	info := limited(task("job", checkpoints), time.Hour)
	info.KillPolicy = grace(10 * time.Minute)
	a.run(info)
	a.prints("job", "ready")
	// With that much left the notice is due, or is put off by half of that at most.
	wantEqual(t, "the answer", s.run("scontrol", "update", "job="+a.label("job", api.SlurmJobLabel), "endtime=now+24"), "")
	a.ends("job", mesos.TaskFailed, api.CauseSlurmRevoked, "about to reach its time limit")
	wantIn(t, a.stdout("job"), "saved")
}

func TestAPreemptedTaskGetsItsGrace(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{conf: []string{
		"KillWait=5", "KillWait=5\nPreemptType=preempt/partition_prio\nPreemptMode=CANCEL",
		"State=UP", "State=UP GraceTime=600\nPartitionName=urgent Nodes=node1 PriorityTier=9 State=UP",
	}})
	a := s.start()
	info := task("job", checkpoints, s.slurms(1))
	info.KillPolicy = grace(time.Minute)
	a.run(info)
	a.prints("job", "ready")
	urgent := s.sbatch("-p urgent -c8", "true")
	a.ends("job", mesos.TaskFailed, api.CauseSlurmRevoked, "preempted")
	wantIn(t, a.stdout("job"), "saved")
	s.reaches(urgent, "COMPLETED")
}
