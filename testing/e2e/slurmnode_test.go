package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// slurms is a request for cards that Slurm manages.
func (s *slurmLab) slurms(count int, more ...string) api.Request {
	return request(s.t, strings.Join(append([]string{fmt.Sprint("card:", count), "id!=" + s.private.ID}, more...), ","))
}

func (s *scheduler) label(id, key string) (value string) {
	s.heard(func(h *testbed.Heard) { value = h.Last(id).Labels.Get(key) })
	return value
}

func (s *scheduler) seesHeld(cpus, mem int64) {
	s.t.Helper()
	s.seesSlurm(fmt.Sprintf("Slurm holds %d cpus and %d MiB", cpus, mem), func(l api.SlurmLoad) bool {
		return l.Node.State != "unknown" && l.Node.Held.CPUs == cpus && l.Node.Held.Mem == mem
	})
}

func TestCapacityFollowsSlurm(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{})
	a := s.start()
	a.sees(s.cards[0].ID, api.Free)
	forgery := "x\n     Nodes=node1 CPU_IDs=0-7 Mem=8192 GRES=gpu:1(IDX:3)\n"
	job := s.sbatch("-c3 --mem=1G --gres=gpu:2", "trap '' TERM; "+s.markStart()+"until test -e gate; do sleep 0.05; done", "-J", forgery, "--comment", forgery)
	a.seesHeld(3, 1024)
	wantIn(t, a.sees(s.cards[1].ID, api.Slurm).Reason, "Slurm job "+job+" of daemon")
	a.sees(s.cards[0].ID, api.Slurm)
	a.sees(s.cards[3].ID, api.Free)
	// The job may have started between the two calls of that poll, which the commands would share.
	a.seesSlurm("the node is mixed", func(l api.SlurmLoad) bool { return l.Node.State == "mixed" })
	var report api.Report
	text, _ := output(t, s.hotbay("discover", "--json"), 0)
	must(t, json.Unmarshal([]byte(text), &report))
	wantEqual(t, "the running jobs that discover finds", report.Slurm.Node.Running, 1)
	text, _ = output(t, s.hotbay("devices"), 0)
	wantIn(t, text, "Slurm node node1 is mixed: jobs hold 3 cpus, 1024 MiB")

	// Slurm now calls everything free, but the process lives on.
	s.cancel(job)
	a.until("it is seen to be completing", func(h *testbed.Heard) bool {
		return slices.ContainsFunc(h.Capacity.Devices, func(d api.Device) bool { return d.ID == s.cards[0].ID && strings.Contains(d.Reason, "completing") })
	})
	a.seesHeld(3, 1024)
	must(t, os.WriteFile(s.shared+"/gate", nil, 0o644))
	a.seesHeld(0, 0)
	a.sees(s.cards[0].ID, api.Free)

	s.run("scontrol", "update", "nodename=node1", "state=drain", "reason=new fan")
	wantIn(t, a.sees(s.cards[0].ID, api.Slurm).Reason, "drain", "new fan")
	a.launch(task("job", "true"))
	a.ends("job", mesos.TaskDropped, api.CauseSlurmBusy, "new fan")
}

func TestHooksRefreshAtOnce(t *testing.T) {
	s := besideSlurm(t, "node: node1, interval: 1h", slurmSetup{hooks: true})
	a := s.start()
	a.seesHeld(0, 0)
	job := s.sbatch("-c2 --mem=1G --gres=gpu:1", forever)
	a.sees(s.cards[0].ID, api.Slurm)
	s.cancel(job)
	a.sees(s.cards[0].ID, api.Free)
	// A placeholder has an epilog too, during which Slurm starts nothing.
	for i := range 3 {
		a.finish(task(fmt.Sprint("job", i), "true", s.slurms(4)))
	}
}

func TestHooksNeverFail(t *testing.T) {
	h := inBest(t)
	must(t, syscall.Mkfifo(h.path("hangs"), 0o600))
	h.configure("slurm: 7")
	for _, args := range []string{"", "--bogus", "one two", "--config /nowhere", "--config " + h.path("hangs")} {
		output(t, h.hotbay(append([]string{"slurm", "prolog"}, strings.Fields(args)...)...), 0)
	}
}

func TestSlurmWaitsForWhatATaskHolds(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{})
	a := s.start()
	a.run(withResources(task("job", obedient, s.slurms(1)), 1.5, 100))
	wantEqual(t, "its card, which Slurm chose", a.label("job", api.DevicesLabel), s.cards[0].ID)
	a.opens("job", s.cards[0].Node)
	wantEqual(t, "its placeholder", s.run("squeue", "-h", "-j", a.label("job", api.SlurmJobLabel), "-o", "%k %C %m %b"), "job 2 100M gres:gpu:1")
	a.sees(s.cards[0].ID, api.Claimed)

	rival := s.sbatch("--gres=gpu:4", "true")
	a.seesSlurm("a job is pending", func(l api.SlurmLoad) bool { return l.Node.Pending == 1 })
	a.seesHeld(0, 0)
	a.launch(task("later", "true"))
	a.ends("later", mesos.TaskDropped, api.CauseSlurmBusy, "come first")
	s.reaches(rival, "PENDING")
	a.kill("job")
	s.reaches(rival, "COMPLETED")
}

func TestPoliciesOnPendingJobs(t *testing.T) {
	for policy, want := range map[string]string{"jump": "ok ok ok", "hold-back": "ok - -", "watch": "ok ok ok"} {
		t.Run(policy, func(t *testing.T) {
			s := besideSlurm(t, "node: node1, policy: "+policy, slurmSetup{})
			a := s.start()
			s.reaches(s.sbatch("-c1 --gres=gpu:2", forever), "RUNNING")
			s.sbatch("-c4 --gres=gpu:3", "true")
			a.seesSlurm("a job is pending", func(l api.SlurmLoad) bool { return l.Node.Pending == 1 })
			var got []string
			for i, info := range []mesos.TaskInfo{withResources(task("", "true"), 3, 64), withResources(task("", "true"), 7, 64), task("", "true", s.slurms(2))} {
				info.TaskID.Value = fmt.Sprint("job", i)
				a.launch(info)
				a.over(info.TaskID.Value)
				got = append(got, map[bool]string{true: "ok", false: "-"}[a.label(info.TaskID.Value, api.ExitLabel) == "0"])
			}
			wantEqual(t, "which ran", strings.Join(got, " "), want)
			wantEqual(t, "whether there was a placeholder", a.label("job0", api.SlurmJobLabel) != "", policy != "watch")
			a.launch(withResources(task("wide", "true"), 7.5, 64))
			a.ends("wide", mesos.TaskDropped, api.CauseSlurmBusy, "cpus")
		})
	}
}

func TestATaskGetsSlurmsChoiceIfThatMeetsItsConstraints(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{})
	a := s.start()
	a.launch(task("named", "true", the(s.cards[2])))
	a.ends("named", mesos.TaskError, api.CauseSlurmRefused, "a Type of its own")
	a.run(task("unfenced", forever, the(s.private)))
	wantEqual(t, "its placeholder's GRES", s.run("squeue", "-h", "-o", "%b"), "N/A")

	// Slurm would go on giving the first card, plugged in or not.
	s.pull(s.cards[0])
	a.sees(s.cards[0].ID, absent)
	a.run(task("choosy", forever, s.slurms(2, "id!="+s.cards[2].ID)))
	wantEqual(t, "its cards", a.label("choosy", api.DevicesLabel), s.cards[3].ID+","+s.cards[1].ID)
	wantEqual(t, "the placeholders", strings.Join(slices.Sorted(slices.Values(s.ours())), " "), "choosy:1 unfenced:1")
	wantIn(t, s.run("scontrol", "-d", "show", "job", a.label("choosy", api.SlurmJobLabel)), "(IDX:1,3)")
}

func TestACardWithATypeOfItsOwnCanBeNamed(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{typed: true, scheduler: ",defer"})
	a := s.start()
	a.run(task("named", forever, the(s.cards[2])))
	wantEqual(t, "its placeholder's GRES", s.run("squeue", "-h", "-o", "%b"), "gres:gpu:g2:1")
}

func TestFractionalTasksShareACore(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{})
	a := s.start()
	for i := range 5 {
		a.run(withResources(task(fmt.Sprint("job", i), forever), 0.25, 64))
	}
	wantEqual(t, "the placeholders", strings.Join(slices.Sorted(slices.Values(s.ours())), " "), "job0:1 job4:1")
	a.kill("job0")
	a.kill("job4")
	wantEqual(t, "the placeholders", strings.Join(s.ours(), " "), "job0:1")

	s.run("scancel", a.label("job1", api.SlurmJobLabel))
	for _, id := range []string{"job1", "job2", "job3"} {
		a.ends(id, mesos.TaskFailed, api.CauseSlurmRevoked, "placeholder")
	}
}

func TestRacingJobsAndTasksNeverShareADevice(t *testing.T) {
	s := besideSlurm(t, "node: node1, policy: jump", slurmSetup{})
	agents := []*agent{s.start(), s.start(func(o *fakeagent.Options) { o.ExecutorID = "second" })}
	use := func(who, node string) string {
		return fmt.Sprintf(`cd %s; n=$(stat -Lc %%T %s); mkdir "in-use-$n" || echo CLASH >>%[3]s; sleep 0.05; rmdir "in-use-$n"; echo $n >>%[3]s`, s.shared, node, who)
	}
	uses := func(who string) []string { return strings.Fields(readFile(s.shared + "/" + who)) }
	for round, submitted := 0, 0; submitted < 100 || len(uses("mesos")) < 100; round++ {
		if round > 2000 {
			t.Fatalf("only %d tasks have run", len(uses("mesos")))
		}
		var strangers sync.WaitGroup
		for ; submitted < min(100, len(uses("mesos"))+3); submitted++ {
			strangers.Go(func() {
				s.run("sbatch", "--output=/dev/null", "--gres=gpu:1", "--wrap", use("slurm", "../gpu$SLURM_JOB_GPUS"))
			})
		}
		for i := range 4 {
			agents[i%2].launch(task(fmt.Sprint(round, "-", i), use("mesos", "$HOTBAY_DEVICE_NODES"), s.slurms(1)))
		}
		for i := range 4 {
			id := fmt.Sprint(round, "-", i)
			agents[i%2].over(id)
			if cause := api.Cause(agents[i%2].label(id, api.CauseLabel)); !slices.Contains([]api.Cause{api.CauseExited, api.CauseSlurmBusy, api.CauseDeviceUnavailable}, cause) {
				t.Fatalf("task %s has ended with %s", id, cause)
			}
		}
		strangers.Wait()
	}
	s.await("every job has ended", "", "squeue", "-h")
	for _, who := range []string{"slurm", "mesos"} {
		if cards := slices.Compact(slices.Sorted(slices.Values(uses(who)))); slices.Contains(cards, "CLASH") || len(uses(who)) < 100 || len(cards) < 2 {
			t.Errorf("%s has had %d uses of %q", who, len(uses(who)), cards)
		}
	}
}

func TestExecutorsShareOnePoll(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{})
	must(t, os.Mkdir(s.path("bin"), 0o755))
	must(t, os.WriteFile(s.path("bin/squeue"), fmt.Appendf(nil, "#!/bin/sh\necho >>%s\nexec /usr/bin/squeue \"$@\"\n", s.path("polls")), 0o755))
	s.configure(fmt.Sprintf("node: node1, interval: 1h, path: [%s]", s.path("bin")))
	var agents []*agent
	for i := range 3 {
		agents = append(agents, s.start(func(o *fakeagent.Options) { o.ExecutorID = fmt.Sprint("executor", i) }))
		agents[i].seesHeld(0, 0)
	}
	s.reaches(s.sbatch("-c2 --mem=1G", forever), "RUNNING")
	output(t, s.hotbay("slurm", "prolog"), 0)
	for _, a := range agents {
		a.seesHeld(2, 1024)
	}
	wantEqual(t, "the polls", len(readFile(s.path("polls"))), 2)
}

func TestAControllerThatIsAwayLeaksNothing(t *testing.T) {
	for _, how := range []string{"hung", "stopped"} {
		t.Run(how, func(t *testing.T) {
			s := besideSlurm(t, "node: node1, timeout: 3s", slurmSetup{})
			a := s.start()
			a.run(task("kept", obedient, s.slurms(1)))
			a.run(task("ended", forever, s.slurms(1)))
			if how == "hung" {
				must(t, s.daemons["slurmctld"].Process.Signal(syscall.SIGSTOP))
			} else {
				s.end("slurmctld", syscall.SIGTERM)
			}
			// A hung controller gets this request, and grants it when it wakes.
			a.launch(task("late", "true", s.slurms(1)))
			a.ends("late", mesos.TaskDropped, api.CauseSlurmBusy, "does not answer")
			wantIn(t, a.sees(s.cards[3].ID, api.Unknown).Reason, "does not answer")
			a.seesSlurm("the state is unknown", func(l api.SlurmLoad) bool { return l.Node.State == "unknown" && l.Node.Closed != "" })
			a.sees(s.private.ID, api.Free)
			a.kill("ended")

			if how == "hung" {
				must(t, s.daemons["slurmctld"].Process.Signal(syscall.SIGCONT))
			} else {
				s.daemon("slurmctld", "-D")
			}
			a.seesHeld(0, 0)
			eventually(t, "only one placeholder is left", func() bool { return slices.Equal(s.ours(), []string{"kept:1"}) })
			a.sees(s.cards[1].ID, api.Free)
			a.opens("kept", s.cards[0].Node)
			a.wentThrough("kept", mesos.TaskRunning)
		})
	}
}

func TestAKilledExecutorLeaksNothing(t *testing.T) {
	s := besideSlurm(t, "node: node1, partitions: [main], work_dir: SHARED", slurmSetup{})
	for i, clearUp := range []func(){func() { output(t, s.hotbay("slurm", "sweep"), 0) }, func() { s.start() }} {
		a := s.start(func(o *fakeagent.Options) { o.ExecutorID = fmt.Sprint("executor", i) })
		a.run(task("job", "setsid sleep 600 & echo $!; wait", s.slurms(1)))
		a.run(batchTask("batch", "scontrol update job=$SLURM_JOB_ID name=renamed && echo done; "+forever, api.SlurmJob{}))
		a.prints("batch", "done")
		a.prints("job", "\n")
		escaped := "/proc/" + strings.TrimSpace(a.stdout("job")) + "/cmdline"
		must(t, a.Process().Kill())
		a.exits()
		wantEqual(t, "what is left at first", len(strings.Fields(s.run("squeue", "-h", "-t", "R", "-o", "%i"))), 2)
		clearUp()
		s.await("no job is left", "", "squeue", "-h", "-t", "PD,R")
		wantEqual(t, "the task's last process", readFile(escaped), "")
	}
}

func TestTheSchedulerSubtractsSlurmsShare(t *testing.T) {
	needSlurm(t)
	subtractsSlurm(t, fakeLab(t, fakemaster.Options{}))
}

func TestMesosTheSchedulerSubtractsSlurmsShare(t *testing.T) {
	l := realLab(t)
	needSlurm(t)
	subtractsSlurm(t, l)
}

func subtractsSlurm(t *testing.T, l *lab) {
	s := startSlurm(l.addNode("only", map[string]float64{"*": 8}).host, "node: node1", slurmSetup{})
	t.Cleanup(l.close)
	stranger := s.sbatch("-c6 --gres=gpu:4", forever)
	s.reaches(stranger, "RUNNING")
	service := l.schedule("lab")
	wide := service.waits(service.submit("--cpus 3 --retries 0", "true"), "Slurm has 6 cpus")
	carded := service.waits(service.submit("--device card:2 --cpus 0.5 --retries 0", "true"), "held by Slurm job "+stranger)
	service.reaches(service.submit("--cpus 1", "true"), jobs.Finished)
	s.cancel(stranger)
	service.reaches(wide, jobs.Finished)
	service.reaches(carded, jobs.Finished)
}
