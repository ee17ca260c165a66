package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/testbed"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakeagent"
)

func TestSlurmGetsACardOnlyAfterItsRelease(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{})
	wiper, works := s.path("wipe.sh"), s.path("works")
	must(t, os.WriteFile(wiper, fmt.Appendf(nil, `#!/bin/sh
test "$1" = release || exec sed 's/"class":"card"/&,"release":true/g'
cat >/dev/null; test -e %s`, works), 0o755))
	s.host.configure(noGPUs + fmt.Sprintf("  - {exec: %s}\nslurm: {conf: %q, node: node1, interval: 200ms, timeout: 1m}", wiper, s.conf()))

	a := s.start()
	a.sees(s.cards[0].ID, api.Free)
	a.run(task("ended", forever, s.slurms(1)))
	a.kill("ended")
	a.seesProblem("slurm leftovers", "yet to be released")
	wantEqual(t, "the placeholders", strings.Join(s.ours(), " "), "ended:1")
	must(t, os.WriteFile(works, nil, 0o644))
	s.hasNoneOfOurs()

	must(t, os.Remove(works))
	a.run(task("orphan", forever, s.slurms(1)))
	must(t, a.Process().Kill())
	a.exits()
	output(t, s.hotbay("slurm", "sweep", "--timeout", "1s"), 1)
	heir := s.start(func(o *fakeagent.Options) { o.ExecutorID = "heir" })
	heir.seesProblem("slurm leftovers", "yet to be released")
	wantEqual(t, "the placeholders", strings.Join(s.ours(), " "), "orphan:1")
	must(t, heir.Process().Kill())
	heir.exits()
	must(t, os.WriteFile(works, nil, 0o644))
	output(t, s.hotbay("slurm", "sweep"), 0)
	wantEqual(t, "the placeholders", len(s.ours()), 0)
}

func TestAReplugNeverGivesATaskOneOfSlurmsCards(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{})
	a := s.start()
	a.launch(task("refused", "true", waiting(s.slurms(1), time.Minute)))
	a.ends("refused", mesos.TaskError, api.CauseSlurmRefused, "replug_wait")

	a.run(task("job", obedient, waiting(the(s.private), time.Minute)))
	must(t, a.Process().Signal(syscall.SIGSTOP)) // so that the link is there when it sees the card
	s.pull(s.private)
	link := filepath.Dir(s.shared) + "/gpu0"
	must(t, errors.Join(os.Remove(link), os.Symlink(s.plug(9).Node, link), a.Process().Signal(syscall.SIGCONT)))
	a.ends("job", mesos.TaskFailed, api.CauseDeviceRemoved, "one of Slurm's")
}

func TestConstraintsAreMetInSpiteOfAnEpilog(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{hooks: true})
	a := s.start()
	a.seesHeld(0, 0)
	// The second leaves no room for a decoy of its own size.
	for i, cpus := range []float64{1, 5} {
		id := fmt.Sprint("job", i)
		s.await("the node is idle", "idle", "sinfo", "-h", "-o", "%T")
		a.finish(withResources(task(id, "true", s.slurms(1, "id!="+s.cards[0].ID)), cpus, 64))
		wantEqual(t, "whether it got the first card", a.label(id, api.DevicesLabel) == s.cards[0].ID, false)
	}
}

func TestEachTaskOfAnArrayHoldsOnlyItsOwnCard(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{})
	array := s.sbatch("--array=0-1 --gres=gpu:1", forever, "--mail-user", "x\n     Nodes=node1 CPU_IDs=0-7 Mem=8192 GRES=gpu:4(IDX:0-3)\n")
	s.reaches(array, "RUNNING\nRUNNING")
	a := s.start()
	a.seesHeld(2, 128)
	s.cancel(array + "_0")
	a.seesHeld(1, 64)
	a.sees(s.cards[0].ID, api.Free)
	a.sees(s.cards[1].ID, api.Slurm)
	a.sees(s.cards[2].ID, api.Free)
}

func TestATaskOutlastsChangesToItsPlaceholdersPartition(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{})
	a := s.start()
	a.run(task("job", obedient, s.slurms(1)))
	s.run("scontrol", "update", "partitionname=main", "state=drain")
	a.launch(task("late", "true", s.slurms(1)))
	a.ends("late", mesos.TaskDropped, api.CauseSlurmBusy, "partition")

	s.run("scontrol", "create", "partitionname=other", "nodes=node1")
	s.run("scontrol", "update", "partitionname=main", "nodes=")
	s.sbatch("-p other -c2 --mem=1G", "until test -e gate; do sleep 0.05; done")
	a.seesHeld(2, 1024)
	must(t, os.WriteFile(s.shared+"/gate", nil, 0o644))
	a.seesHeld(0, 0)
	a.opens("job", s.cards[0].Node)

	s.run("scontrol", "update", "job="+a.label("job", api.SlurmJobLabel), "timelimit=10")
	s.run("scontrol", "update", "job="+a.label("job", api.SlurmJobLabel), "endtime=now+9")
	a.ends("job", mesos.TaskFailed, api.CauseSlurmRevoked, "about to reach its time limit")
}

func TestATaskNeverGetsACardOfWhichAJobHasAShard(t *testing.T) {
	s := besideSlurm(t, "node: node1, interval: 1h", slurmSetup{})
	dir := filepath.Dir(s.shared)
	s.end("slurmd", syscall.SIGKILL)
	s.end("slurmctld", syscall.SIGKILL)
	conf := strings.NewReplacer("GresTypes=gpu", "GresTypes=gpu,shard", "Gres=gpu:4", "Gres=gpu:4,shard:4").Replace(readFile(s.conf()))
	must(t, os.WriteFile(s.conf(), []byte(conf), 0o644))
	must(t, os.WriteFile(dir+"/gres.conf", []byte(readFile(dir+"/gres.conf")+"Name=shard Count=4 File="+dir+"/gpu2\n"), 0o644))
	s.daemon("slurmctld", "-D", "-c")
	s.daemon("slurmd", "-D", "-N", "node1")
	s.await("the node is idle", "idle", "sinfo", "-h", "-o", "%T")
	a := s.start()
	a.sees(s.cards[0].ID, api.Free)

	// Slurm gives this index 0, and then grants gpu 0 all the same.
	s.reaches(s.sbatch("--gres=shard:1", forever), "RUNNING")
	a.run(task("job", forever, s.slurms(1)))
	a.until("the first card is seen to be the job's", func(h *testbed.Heard) bool {
		return slices.ContainsFunc(h.Capacity.Devices, func(d api.Device) bool { return d.ID == s.cards[0].ID && strings.Contains(d.Reason, "of daemon") })
	})
	wantEqual(t, "its card", a.label("job", api.DevicesLabel), s.cards[1].ID)
}

func TestAnOldPollDoesNotSpoilAGrant(t *testing.T) {
	s := besideSlurm(t, "node: node1, interval: 1h", slurmSetup{})
	job := s.sbatch("--gres=gpu:1", forever)
	s.reaches(job, "RUNNING")
	a := s.start()
	a.sees(s.cards[0].ID, api.Slurm)
	s.cancel(job)
	s.reaches(job, "CANCELLED")
	a.run(task("job", forever, s.slurms(1)))
	wantEqual(t, "its card", a.label("job", api.DevicesLabel), s.cards[0].ID)
}
