package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func TestASiteWithOrdinarySettings(t *testing.T) {
	needSlurm(t)
	ordinarySite(t, serialLab(t, fakemaster.Options{}))
}

func TestMesosASiteWithOrdinarySettings(t *testing.T) {
	l := realLab(t)
	needSlurm(t)
	ordinarySite(t, l)
}

// ordinarySite has a head and two nodes, of which the second is configless. Jobs get a
// minute by default, maintenance is 30 days ahead, and a job always waits for the first node.
func ordinarySite(t *testing.T, l *lab) {
	useOwnRun(t)
	head, first, second := l.plainNode("head"), l.plainNode("node1"), l.plainNode("node2")
	gpu, spare := second.plug(11), second.plug(12)
	s := startSlurm(first.host, "node: node1", slurmSetup{
		conf: []string{
			"/spool", "/spool/%n", "slurmd.pid", "%n.pid", "SlurmUser=root", "SlurmUser=root\nSlurmctldParameters=enable_configless",
			"PartitionName=main Nodes=node1", "NodeName=node2 NodeAddr=127.0.0.2 Port=" + freePort(t) +
				" CPUs=8 RealMemory=8192 Gres=gpu:1\nPartitionName=main DefaultTime=1 Nodes=node[1-2]",
		},
		gres: "NodeName=node2 Name=gpu File=" + gpu.Node + "\n",
	})
	t.Cleanup(l.close)
	s.startConfigless("node2")
	second.configure("slurm: {node: node2, timeout: 1m}")
	head.configure(fmt.Sprintf("slurm: {conf: %q, partitions: [main], work_dir: %q, timeout: 1m}", s.conf(), s.shared))
	s.reserve("starttime=now+30days duration=1-0 flags=maint nodes=ALL")
	s.reaches(s.sbatch("-w node1 -c7 -t 60", forever), "RUNNING")
	s.await("the first waits for room", "Resources", "squeue", "-h", "-o", "%r", "-j", s.sbatch("-x node2 -c8 -t 60", "true"))
	s.sbatch("-w node1 -c8 -t 60", "true")

	service := l.schedule("lab")
	behind := service.waits(service.submit("--where rack=node1 --retries 0", "true"), "come first")
	timed := service.reaches(service.submit("--device card:2 --time 10m --retries 0", forever), jobs.Running)
	wantEqual(t, "its placeholder", s.run("squeue", "-h", "-u", "root", "-o", "%N %l %b"), "node2 11:00 gres:gpu:1")
	service.kill(timed)

	cmd := service.hotbay(runArgs("--where rack=node2 --retries 0", `echo "ends $HOTBAY_DEADLINE"; `+l.gated("open"))...)
	var out strings.Builder
	cmd.Stdout = &out
	remarks(t, cmd)("Slurm lets it run until")
	l.open("open")
	must(t, cmd.Wait())
	deadline, err := time.Parse(time.RFC3339, strings.Fields(out.String())[1])
	if left := time.Until(deadline).Hours(); err != nil || left < 30*24-2 || left > 30*24+1 {
		t.Errorf("a task with no limit was told %q", out.String())
	}

	tooLong := service.submit("--where rack=node2 --time 1000h --retries 0", "true")
	service.reaches(service.submit("--partition main --cpus 4 --time 5m", `test "$SLURMD_NODENAME" = node2`), jobs.Finished)
	s.hasNoneOfOurs()
	wantIn(t, second.doctor(0), "the node is configless", "DefaultTime of 1m0s", "the reservation planned starts", "a placeholder was granted", "is "+gpu.ID)
	wantIn(t, first.doctor(0), "pending jobs that could use this node", "no placeholder could be tried")
	service.reaches(service.submit("--device card,id="+spare.ID, "true"), jobs.Finished)

	service.waits(tooLong, "")
	s.run("scontrol", "delete", "reservationname=planned")
	s.run("scancel", "--user=daemon")
	service.reaches(tooLong, jobs.Finished)
	service.reaches(behind, jobs.Finished)
}

// useOwnRun gives /run to a test that runs alone.
func useOwnRun(t *testing.T) {
	t.Helper()
	must(t, unix.Mount("run", "/run", "tmpfs", 0, "mode=755"))
	t.Cleanup(func() { must(t, unix.Unmount("/run", unix.MNT_DETACH)) })
}

// startConfigless starts a slurmd that fetches its files, and links them in /run.
func (s *slurmLab) startConfigless(node string) {
	must(s.t, os.Mkdir("/run/slurm", 0o755))
	// Before it has a config, slurmd knows only MUNGE's usual socket.
	must(s.t, os.Mkdir("/run/munge", 0o755))
	must(s.t, os.Symlink(filepath.Dir(s.shared)+"/munge/socket", "/run/munge/munge.socket.2"))
	_, port, _ := strings.Cut(readFile(s.conf()), "SlurmctldPort=")
	cmd := exec.Command("/usr/sbin/slurmd", "-D", "-N", node, "--conf-server", "127.0.0.1:"+strings.Fields(port)[0])
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	s.launchDaemon(node, cmd)
	s.await(node+" is idle", "idle", "sinfo", "-h", "-n", node, "-o", "%T")
}

func (s *slurmLab) reserve(options string) {
	s.t.Helper()
	wantIn(s.t, s.run(strings.Fields("scontrol create reservation reservationname=planned users=daemon "+options)...), "created")
}

func TestANodeWithNoRealMemory(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{conf: []string{" RealMemory=8192", "", "CR_Core_Memory", "CR_Core", "DefMemPerCPU=64\n", ""}})
	a := s.start()
	a.run(withResources(task("whole", forever, s.slurms(1)), 1, 100))
	for _, id := range []string{"half", "other"} {
		a.run(withResources(task(id, forever), 0.5, 64))
	}
	wantEqual(t, "the placeholders", len(s.ours()), 2)
	wantIn(t, s.doctor(0), "the node has no RealMemory", "a placeholder was granted")
}

func TestWhatSlurmKeepsForTheSystemIsNoRoom(t *testing.T) {
	s := besideSlurm(t, "node: node1, lend: true", slurmSetup{conf: []string{"RealMemory=8192", "RealMemory=8192 CoreSpecCount=1 MemSpecLimit=1024"}})
	a := s.start()
	a.seesSlurm("the system's share is reserved, and not lent", func(l api.SlurmLoad) bool {
		return fmt.Sprint(l.Node.Reserved, l.Node.Loan.Idle) == "{1 1024 map[]} {7 7168 map[]}"
	})
	a.launch(withResources(task("job", "true"), 1, 8000))
	a.ends("job", mesos.TaskError, api.CauseSlurmRefused, "only 7 cpus and 7168 MiB")
	wantIn(t, s.doctor(0), "1 cpus and 1024 MiB are kept for the system")
}

func TestADynamicNode(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{
		conf:   []string{"NodeName=node1 ", "MaxNodeCount=4\nTreeWidth=65533\n#", "Nodes=node1", "Nodes=ALL"},
		slurmd: []string{"-Z", "--conf", "CPUs=2 RealMemory=1024 Gres=gpu:4"},
	})
	a := s.start()
	a.run(task("job", forever, s.slurms(1)))
	a.sees(s.cards[1].ID, api.Free)
	a.sees(s.private.ID, api.Free)
	wantIn(t, s.doctor(0), "the node is dynamic")
}

func TestPlaceholdersAreMadeAsTheTasksUser(t *testing.T) {
	s := besideSlurm(t, "node: node1, policy: jump, placeholder: {as_user: true}", slurmSetup{})
	a := s.start()
	s.reaches(s.sbatch("-c1 --mem=1G", forever), "RUNNING")
	s.reaches(s.sbatch("-c8", "true"), "PENDING")
	a.run(specTask("job", api.Spec{Command: []string{"sleep", "600"}, User: "nobody", Devices: []api.Request{s.slurms(1)}}))
	id := a.label("job", api.SlurmJobLabel)
	wantEqual(t, "its placeholder", s.run("squeue", "-h", "-j", id, "-o", "%u %T"), "nobody RUNNING")

	// A job that only has its name is still a job.
	s.run("scancel", "--state=PENDING", "--user=daemon")
	imitation := s.sbatch("-c2 --mem=1G", forever, "-J", s.run("squeue", "-h", "-j", id, "-o", "%j"))
	a.seesHeld(3, 2048)
	s.run("scancel", imitation)
	a.kill("job")
	s.reaches(id, "CANCELLED")
}

func TestDoctorFailsIfSlurmGrantsNoPlaceholder(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{conf: []string{"Default=YES", "Default=YES DisableRootJobs=YES"}})
	wantIn(t, s.doctor(1), "FAIL Slurm Slurm grants no placeholder", "slurm.placeholder")
}

func TestAReservationSaysThatSlurmIgnoresIt(t *testing.T) {
	s := besideSlurm(t, "node: node1", slurmSetup{})
	_, remark := output(t, s.hotbay("reserve", "--node", "--user", "root"), 0)
	wantIn(t, remark, "Slurm's jobs ignore this reservation")
}
