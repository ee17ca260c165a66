package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

const onTheHead = "partitions: [main], work_dir: SHARED"

func batchTask(id, script string, job api.SlurmJob) mesos.TaskInfo {
	if job.Partition == "" {
		job.Partition = "main"
	}
	return specTask(id, api.Spec{Command: []string{"sh", "-c", script}, User: "nobody", Env: map[string]string{"ODD": "it's\r\n$odd"}, Slurm: &job})
}

func (s *scheduler) isPending(id, reason string) {
	s.t.Helper()
	s.until(id+" is pending for "+reason, func(h *testbed.Heard) bool {
		return h.Last(id).State == mesos.TaskStarting && strings.Contains(h.Last(id).Message, "is pending: "+reason)
	})
}

func TestATaskWaitsInSlurmsQueueRunsAndIsCancelled(t *testing.T) {
	s := besideSlurm(t, onTheHead+", max_pending: 2", slurmSetup{})
	a := s.start()
	sees := func(want string) {
		t.Helper()
		a.seesSlurm("the partition has "+want, func(l api.SlurmLoad) bool {
			p := l.Partitions[0]
			return fmt.Sprint(p.Free, p.Largest.CPUs, p.Running, p.Pending, p.Closed != "") == want
		})
	}
	sees("{8 8192 map[gpu:4]} 8 0 0 false")
	stranger := s.sbatch("-c2 --mem=1G --gres=gpu:3", forever)
	sees("{6 7168 map[gpu:1]} 6 1 0 false")

	job := api.SlurmJob{Nodes: 1, CPUs: 3, Mem: 100, GRES: []string{"gpu:2"}, Time: api.Duration(90 * time.Second), Account: "lab"}
	a.launch(batchTask("job", `echo "$(id -un) $SLURM_JOB_GPUS $ODD"; trap "echo bye; exit 1" TERM; sleep 600 & wait`, job))
	a.isPending("job", "Resources")
	a.launch(batchTask("second", "true", job))
	a.isPending("second", "")
	sees("{6 7168 map[gpu:1]} 6 1 2 true")
	a.launch(batchTask("third", "true", job))
	a.ends("third", mesos.TaskDropped, api.CauseSlurmBusy, "is full")
	a.kill("second")
	s.reaches(a.label("second", api.SlurmJobLabel), "CANCELLED")

	s.cancel(stranger)
	a.await("job", mesos.TaskRunning)
	id := a.label("job", api.SlurmJobLabel)
	wantEqual(t, "the job", s.run("squeue", "-h", "-j", id, "-o", "%u %a %C %m %l"), "nobody lab 3 100M 2:00")
	a.prints("job", "nobody 0,1 it's\r\n$odd\n")
	a.kill("job")
	wantEqual(t, "its state when the task has ended", s.run("squeue", "-h", "-t", "all", "-j", id, "-o", "%T"), "CANCELLED")
	wantIn(t, a.stdout("job"), "bye")
	if left, _ := filepath.Glob(s.shared + "/.hotbay*"); len(left) > 0 {
		t.Errorf("left behind: %q", left)
	}
}

func TestHowASlurmJobEnds(t *testing.T) {
	s := besideSlurm(t, "partitions: [main, gone], work_dir: SHARED", slurmSetup{})
	a := s.start()
	a.seesProblem("slurm", "no partition gone")
	wantEqual(t, "its output", a.finish(batchTask("good", "echo hello", api.SlurmJob{})), "hello\n")
	wantEqual(t, "its output", a.finish(batchTask("plain", "echo ${SLURM_ARRAY_TASK_ID-alone}\n#PBS -t 1-3\n", api.SlurmJob{})), "alone\n")
	for script, want := range map[string]string{"exit 3": "3", "kill -SEGV $$": "139"} {
		a.launch(batchTask("bad"+want, script, api.SlurmJob{}))
		a.ends("bad"+want, mesos.TaskFailed, api.CauseExited, "Slurm job")
		wantEqual(t, "its exit status", a.label("bad"+want, api.ExitLabel), want)
	}
	for mention, job := range map[string]api.SlurmJob{"Invalid generic resource": {GRES: []string{"tpu:1"}}, "does not submit to": {Partition: "other"}} {
		id := fmt.Sprint("refused", len(mention))
		a.launch(batchTask(id, "true", job))
		a.ends(id, mesos.TaskError, api.CauseSlurmRefused, mention)
	}

	// The spool is read as its user, so a link there shows nothing of root's.
	must(t, os.WriteFile(s.shared+"/secret", []byte("secret"), 0o600))
	wantEqual(t, "its output", a.finish(batchTask("sly", "test -f .$SLURM_JOB_NAME-*.out && ln -sf secret .$SLURM_JOB_NAME-*.out", api.SlurmJob{})), "")

	for _, c := range []struct {
		command string
		cause   api.Cause
	}{
		{"scancel ID", api.CauseSlurmCancelled},
		{"scontrol update nodename=node1 state=down reason=test", api.CauseNodeFailure},
	} {
		a.run(batchTask(string(c.cause), forever, api.SlurmJob{}))
		s.run(strings.Fields(strings.ReplaceAll(c.command, "ID", a.label(string(c.cause), api.SlurmJobLabel)))...)
		a.ends(string(c.cause), mesos.TaskFailed, c.cause, "on node1")
	}
}

func TestASlurmJobReachesItsTimeLimit(t *testing.T) {
	s := besideSlurm(t, onTheHead, slurmSetup{})
	a := s.start()
	a.run(batchTask("job", forever, api.SlurmJob{Time: api.Duration(time.Hour)}))
	wantEqual(t, "the answer", s.run("scontrol", "update", "job="+a.label("job", api.SlurmJobLabel), "endtime=now+2"), "")
	a.ends("job", mesos.TaskFailed, api.CauseTimeLimit, "time limit")
}

func TestAJobWhoseAnswerIsLostNeverRuns(t *testing.T) {
	s := besideSlurm(t, onTheHead, slurmSetup{})
	must(t, os.Mkdir(filepath.Dir(s.shared)+"/bin", 0o755))
	must(t, os.WriteFile(filepath.Dir(s.shared)+"/bin/sbatch", []byte(`#!/bin/sh
case "$*" in *--test-only) exec /usr/bin/sbatch "$@"; esac
/usr/bin/sbatch "$@" >/dev/null; echo "sbatch: error: Batch job submission failed: Socket timed out on send/recv operation" >&2; exit 1`), 0o755))
	s.configure(onTheHead + ", path: [" + filepath.Dir(s.shared) + "/bin]")
	a := s.start()
	a.launch(batchTask("job", "touch ran", api.SlurmJob{}))
	a.ends("job", mesos.TaskDropped, api.CauseSlurmBusy, "does not answer")
	s.await("the one job has been cancelled", "CANCELLED", "squeue", "-h", "-t", "all", "-o", "%T")
	wantEqual(t, "whether it ran", exists(s.shared+"/ran"), false)
}

func TestASlurmJobOutlivesItsController(t *testing.T) {
	s := besideSlurm(t, onTheHead+", timeout: 3s", slurmSetup{})
	a := s.start()
	a.run(batchTask("kept", "until test -e gate; do sleep 0.05; done; exit 3", api.SlurmJob{}))
	a.run(batchTask("killed", forever, api.SlurmJob{}))
	s.end("slurmctld", syscall.SIGTERM)
	must(t, a.Kill("killed", nil))
	a.seesSlurm("the state is unknown", func(l api.SlurmLoad) bool { return l.Partitions[0].State == "unknown" })
	a.heard(func(h *testbed.Heard) { wantEqual(t, "its state", h.Last("killed").State, mesos.TaskKilling) })
	s.daemon("slurmctld", "-D")
	a.ends("killed", mesos.TaskKilled, api.CauseKilled)
	must(t, os.WriteFile(s.shared+"/gate", nil, 0o644))
	a.ends("kept", mesos.TaskFailed, api.CauseExited, "status 3")
}

func TestRunOnAPartition(t *testing.T) {
	needSlurm(t)
	runOnAPartition(t, fakeLab(t, fakemaster.Options{}))
}

func TestMesosRunOnAPartition(t *testing.T) {
	l := realLab(t)
	needSlurm(t)
	runOnAPartition(t, l)
}

func runOnAPartition(t *testing.T, l *lab) {
	s := startSlurm(l.addNode("head", map[string]float64{"*": 1}).host, onTheHead, slurmSetup{})
	t.Cleanup(l.close)
	stranger := s.sbatch("-c8", forever)
	s.reaches(stranger, "RUNNING")
	service := l.schedule("lab")
	cmd := service.as(nobody, runArgs("--partition main --cpus 8 --mem 4GiB --gres gpu:1 --time 1h", "echo $(id -un) has $SLURM_CPUS_ON_NODE >&2; exit 3")...)
	skipTo := remarks(t, cmd)
	skipTo("is pending: Resources")
	s.cancel(stranger)
	skipTo("nobody has 8")
	_ = cmd.Wait()
	wantEqual(t, "the exit status", cmd.ProcessState.ExitCode(), 3)

	shared := service.as(nobody, runArgs("--partition main --export-env --chdir "+l.dir, "echo $PWD $MINE")...)
	shared.Env = append(shared.Env, "MINE=exported")
	out, _ := output(t, shared, 0)
	wantEqual(t, "what it sees of a shared disk", out, l.dir+" exported\n")
	_, message := output(t, service.as(nobody, "exec", "2", "true"), 125)
	wantIn(t, message, "job 2 is in Slurm's queue")

	wantIn(t, service.submit("--partition other", "true").Reason, "no agent could run it", "partition other")
	for mention, flags := range map[string]string{"need --partition": "--gres gpu:1", "whole CPUs": "--partition main --cpus 0.5", "give --gres": "--partition main --device gpu"} {
		_, message := output(t, service.hotbay(runArgs(flags, "true")...), 125)
		wantIn(t, message, mention)
	}
}
