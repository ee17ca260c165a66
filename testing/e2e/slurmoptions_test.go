package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func TestAJobIsRefusedJustWhenSbatchWouldRefuseIt(t *testing.T) {
	s := besideSlurm(t, onTheHead, slurmSetup{})
	a := s.start()
	a.launch(batchTask("nine", "true", api.SlurmJob{GRES: []string{"gpu:9"}}))
	a.ends("nine", mesos.TaskError, api.CauseSlurmRefused, "Requested node configuration is not available")
	for _, c := range []struct{ name, block, unblock string }{
		{"drained", "update nodename=node1 state=drain reason=test", "update nodename=node1 state=resume"},
		{"reserved", "create reservation=r nodes=node1 users=root starttime=now duration=infinite", "delete reservation=r"},
		// A node that is only down is back as soon as it answers a ping.
		{"down", "update nodename=node1 state=drain reason=test; update nodename=node1 state=down reason=test", "update nodename=node1 state=resume"},
	} {
		for command := range strings.SplitSeq(c.block, ";") {
			s.scontrol(command)
		}
		for option, job := range map[string]api.SlurmJob{"--gres=gpu:9": {GRES: []string{"gpu:9"}}, "-c9": {CPUs: 9}, "--mem=9000": {Mem: 9000}, "-N2": {Nodes: 2}} {
			id := c.name + option[:3]
			plain := s.command("sbatch", "--job-name=plain", "--output=/dev/null", "--wrap=true", option)
			plain.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
			accepted := plain.Run() == nil
			s.run("scancel", "--name=plain")
			a.launch(batchTask(id, "true", job))
			if accepted {
				a.until(id+" is pending and released", func(h *testbed.Heard) bool {
					return strings.Contains(h.Last(id).Message, "is pending") && !strings.Contains(h.Last(id).Message, "scontrol")
				})
				a.kill(id)
			} else {
				a.ends(id, mesos.TaskError, api.CauseSlurmRefused, "Batch job submission failed")
			}
		}
		a.launch(batchTask(c.name, "true", api.SlurmJob{GRES: []string{"gpu:4"}}))
		a.isPending(c.name, "")
		wantEqual(t, "the jobs that wait", len(s.ours()), 1)
		s.scontrol(c.unblock)
		if c.name == "down" { // the node takes its time to come back
			a.kill(c.name)
		} else {
			a.ends(c.name, mesos.TaskFinished, api.CauseExited)
		}
	}
	s.hasNoSpool()
}

func (s *slurmLab) scontrol(args string) {
	s.t.Helper()
	output(s.t, s.command(append([]string{"scontrol"}, strings.Fields(args)...)...), 0)
}

func (s *slurmLab) hasNoSpool() {
	s.t.Helper()
	eventually(s.t, "no spool file is left", func() bool { return !exists(s.shared + "/.hotbay*") })
}

// script writes one with those lines, which prints what Slurm has given it.
func (s *slurmLab) script(name string, mode os.FileMode, lines string) string {
	path := filepath.Join(s.shared, name)
	must(s.t, os.WriteFile(path, []byte("#!/bin/sh\n"+lines+"\necho $SLURM_NTASKS $SLURM_CPUS_ON_NODE $SLURM_JOB_GPUS $SLURM_JOB_RESERVATION\n"), mode))
	return path
}

func TestAScriptsDirectivesAreHonouredOrRefused(t *testing.T) {
	s := besideSlurm(t, onTheHead, slurmSetup{})
	a := s.start()
	running := func(id string, job api.SlurmJob, command ...string) mesos.TaskInfo {
		job.Partition = "main"
		return specTask(id, api.Spec{Command: command, User: "nobody", Env: map[string]string{"PATH": s.shared + ":/usr/bin:/bin"}, Slurm: &job})
	}
	good := s.script("good", 0o755, "#SBATCH --ntasks-per-node=2 -c 2\n#SBATCH --gres=gpu:2 -p other")
	wantEqual(t, "what it has", a.finish(running("absolute", api.SlurmJob{}, good)), "2 4 0,1\n")
	wantEqual(t, "what it has", a.finish(running("relative", api.SlurmJob{CPUs: 1, GRES: []string{"gpu:1"}}, "sh", "good")), "2 2 0\n")

	a.launch(running("bad", api.SlurmJob{}, s.script("bad", 0o755, "#SBATCH -o log --array=1-3")))
	a.ends("bad", mesos.TaskError, api.CauseSlurmRefused, "--array")
	a.launch(running("named", api.SlurmJob{}, "bash", "-eo", "pipefail", s.script("named", 0o644, "#SBATCH -J mine -o log --export=ALL -n 2")))
	a.ends("named", mesos.TaskFinished, api.CauseExited, "no effect", "--export, --job-name, --output")
	wantIn(t, a.stdout("named"), "2 2")
	a.launch(running("unread", api.SlurmJob{}, "good"))
	a.ends("unread", mesos.TaskFailed, api.CauseExited, "status 125")
	wantIn(t, readFile(a.file("unread", "stderr")), "#SBATCH lines of "+good)
	a.launch(running("roots", api.SlurmJob{}, s.script("roots", 0o700, "#SBATCH --secret")))
	a.ends("roots", mesos.TaskFailed, api.CauseExited, "status 126")

	a.launch(running("feature", api.SlurmJob{Options: map[string]string{"constraint": "fast"}}, "true"))
	a.ends("feature", mesos.TaskError, api.CauseSlurmRefused, "Invalid feature")
	a.launch(running("uid", api.SlurmJob{Options: map[string]string{"uid": "0"}}, "true"))
	a.ends("uid", mesos.TaskError, api.CauseInvalidSpec, "--uid is for Hotbay to set")
}

func TestRunPassesOptionsToSlurm(t *testing.T) {
	needSlurm(t)
	l := fakeLab(t, fakemaster.Options{})
	s := startSlurm(l.addNode("head", map[string]float64{"*": 1}).host, onTheHead, slurmSetup{})
	t.Cleanup(l.close)
	service := l.schedule("lab")
	run := func(flags, script string, status int) (stdout, stderr string) {
		return output(t, service.as(nobody, append(strings.Fields("run --partition main "+flags), "--", script)...), status)
	}
	s.scontrol("create reservation=ours nodes=node1 users=-daemon starttime=now duration=infinite") // 26.05 does not take the name nobody
	good := s.script("good", 0o755, "#SBATCH -n 2 --gres=gpu:2 --mem-per-cpu=1T")
	out, _ := run("--reservation ours --ntasks 3 --mem 100 --sbatch exclusive", good, 0)
	wantIn(t, out, "3 8 0,1", " ours\n")
	job := service.reaches(jobs.Job{ID: 1}, jobs.Finished)
	wantEqual(t, "what the scheduler knows", strings.Join(job.Slurm.GRES, ","), "gpu:2")

	_, message := run("--reservation ours --gres gpu:9 --mem 100", good, 125)
	wantIn(t, message, "Requested node configuration is not available")
	_, message = run("", s.script("bad", 0o755, "#SBATCH -a 1-3"), 125)
	wantIn(t, message, "--array is for Hotbay to set")
	s.scontrol("delete reservation=ours")
	out, message = run("", s.script("named", 0o755, "#SBATCH -J mine --ntasks=4"), 0)
	wantIn(t, out, "4 4")
	wantIn(t, message, "no effect for what Hotbay sets: --job-name")
	_, message = run("--sbatch wrap=id", good, 125)
	wantIn(t, message, "--wrap is for Hotbay to set")
}
