package e2e

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

const untilTheGate = "echo before; until test -e gate; do sleep 0.05; done; echo after; exit 3"

func TestTheNextExecutorAdoptsSlurmJobs(t *testing.T) {
	s := besideSlurm(t, onTheHead, slurmSetup{})
	first := s.start()
	for _, key := range []string{"runs", "killed", "unwanted"} {
		first.run(batchTask(key, untilTheGate, api.SlurmJob{Key: key}))
	}
	first.run(batchTask("plain", forever, api.SlurmJob{}))
	first.run(batchTask("ends", "until test -e early; do sleep 0.05; done; echo unseen; exit 4", api.SlurmJob{Key: "ends"}))
	first.launch(batchTask("pends", "echo at last", api.SlurmJob{Key: "pends", CPUs: 8}))
	first.isPending("pends", "Resources")
	ids := map[string]string{}
	for _, task := range []string{"runs", "killed", "unwanted", "plain", "ends"} {
		ids[task] = first.label(task, api.SlurmJobLabel)
	}
	must(t, first.Process().Kill())
	first.exits()
	must(t, os.WriteFile(s.shared+"/early", nil, 0o644))
	s.reaches(ids["ends"], "FAILED")
	output(t, s.hotbay("slurm", "sweep"), 0)
	s.reaches(ids["plain"], "CANCELLED")

	a := s.start(func(o *fakeagent.Options) { o.ExecutorID = "next" })
	for _, key := range []string{"runs", "killed", "ends", "pends", "stranger"} {
		a.launch(batchTask(key, "echo twice", api.SlurmJob{Key: key, AdoptOnly: key != "runs"}))
	}
	a.ends("stranger", mesos.TaskFailed, api.CauseSlurmCancelled, "no Slurm job with that key")
	a.ends("ends", mesos.TaskFailed, api.CauseExited, "status 4")
	wantEqual(t, "its output", a.stdout("ends"), "unseen\n")
	a.isPending("pends", "")
	a.await("killed", mesos.TaskRunning)
	a.kill("killed")
	s.reaches(ids["killed"], "CANCELLED")
	a.await("runs", mesos.TaskRunning)
	wantEqual(t, "its job", a.label("runs", api.SlurmJobLabel), ids["runs"])

	s.reaches(ids["unwanted"], "RUNNING")
	output(t, s.hotbay("slurm", "sweep", "--all"), 0)
	s.reaches(ids["unwanted"], "CANCELLED")
	must(t, os.WriteFile(s.shared+"/gate", nil, 0o644))
	a.ends("runs", mesos.TaskFailed, api.CauseExited, "status 3")
	wantEqual(t, "its output", a.stdout("runs"), "before\nafter\n")
	a.ends("pends", mesos.TaskFinished, api.CauseExited)
	wantEqual(t, "its output", a.stdout("pends"), "at last\n")
	s.hasNoSpool()
}

func TestASlurmJobThatNobodyAdoptsIsCancelled(t *testing.T) {
	s := besideSlurm(t, onTheHead+", adopt_within: 100ms", slurmSetup{})
	a := s.start()
	a.run(batchTask("keyed", forever, api.SlurmJob{Key: "key"}))
	a.run(batchTask("plain", forever, api.SlurmJob{}))
	a.Shutdown()
	a.ends("keyed", mesos.TaskKilled, api.CauseShutdown, "left for the next executor")
	a.ends("plain", mesos.TaskKilled, api.CauseShutdown)
	a.exitsCleanly()
	wantEqual(t, "what is left", fmt.Sprint(s.ours()), "[keyed:1]")
	s.start(func(o *fakeagent.Options) { o.ExecutorID = "next" })
	s.hasNoneOfOurs()
	s.hasNoSpool()
}

func TestASlurmJobOutlivesItsHeadsExecutors(t *testing.T) {
	needSlurm(t)
	l := fakeLab(t, fakemaster.Options{})
	l.racy = true // a launch may meet an executor that is leaving
	head := l.addNode("head", map[string]float64{"*": 1})
	s := startSlurm(head.host, onTheHead+", max_pending: 1", slurmSetup{})
	t.Cleanup(l.close)
	service := l.schedule("lab")
	signal := func(signal syscall.Signal) {
		for _, executor := range head.executors() {
			must(t, executor.Signal(signal))
		}
	}
	follows := func(job jobs.Job, attempts int) jobs.Job {
		t.Helper()
		return service.until(job, fmt.Sprint("attempt ", attempts, " has the job"), func(j jobs.Job) bool {
			return len(j.Attempts) == attempts && j.Last().SlurmJob != "" && (j.State == jobs.Running || strings.Contains(j.Reason, "pending"))
		})
	}
	var out strings.Builder
	cmd := service.as(nobody, runArgs("--partition main --cpus 8 --retries 0", untilTheGate)...)
	cmd.Stdout = &out
	must(t, cmd.Start())
	eventually(t, "the job is in Slurm", func() bool { return len(s.ours()) == 1 })
	running := service.reaches(jobs.Job{ID: 1}, jobs.Running)
	pending := follows(service.detach(service.as(nobody, runArgs("--detach --json --partition main --retries 0", "true")...)), 1)
	for i, death := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		signal(death)
		for _, job := range []jobs.Job{running, pending} {
			wantEqual(t, "its Slurm job", follows(job, i+2).Last().SlurmJob, job.Last().SlurmJob)
		}
	}

	signal(syscall.SIGSTOP)
	_, err := service.Kill(t.Context(), pending.ID, jobs.KillRequest{})
	must(t, err)
	service.crash()
	signal(syscall.SIGKILL)
	service.start()
	service.reaches(pending, jobs.Killed)
	s.reaches(pending.Last().SlurmJob, "CANCELLED")

	must(t, os.WriteFile(s.shared+"/gate", nil, 0o644))
	_ = cmd.Wait()
	wantEqual(t, "the exit status", cmd.ProcessState.ExitCode(), 3)
	wantEqual(t, "the output", out.String(), "before\nafter\n")
	s.hasNoSpool()
}

func TestASlurmJobOutlivesARebootUnderUp(t *testing.T) {
	needSlurm(t)
	l := upLab(t)
	head := l.addNode("head", map[string]float64{"*": 1})
	s := startSlurm(head.host, onTheHead, slurmSetup{})
	t.Cleanup(l.close)
	service := l.schedule("lab")
	job := service.detach(service.as(nobody, runArgs("--detach --json --partition main --retries 0", untilTheGate)...))
	id := service.reaches(job, jobs.Running).Last().SlurmJob
	service.stop()
	for _, executor := range head.executors() {
		must(t, executor.Signal(syscall.SIGTERM))
	}
	eventually(t, "the executor has left", func() bool { return len(head.executors()) == 0 })
	must(t, os.RemoveAll(head.path("run/slurm")))
	must(t, os.WriteFile(s.shared+"/gate", nil, 0o644))
	s.reaches(id, "FAILED")

	service.start()
	job = service.reaches(job, jobs.Failed)
	wantEqual(t, "its Slurm job", job.Last().SlurmJob, id)
	wantEqual(t, "its exit status", *cmp.Or(job.ExitCode, new(-1)), 3)
	out, _ := output(t, service.as(nobody, "logs", fmt.Sprint(job.ID)), 0)
	wantEqual(t, "its output", out, "before\nafter\n")
	s.hasNoSpool()
}
