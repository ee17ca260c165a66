package load

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

func TestOnlyTheRealBlockOfAJobIsRead(t *testing.T) {
	const lines = "x\n   JOB_GRES=gpu:1\n     Nodes=node1 CPU_IDs=0-15 Mem=32768 GRES=gpu:a100:1(IDX:3)\n"
	const block = lines + "   MinCPUsNode=1 MinMemoryNode=32G\n"
	for _, c := range []struct{ recording, id, before, after, want string }{
		{"odd-job-name", "92", "", "   StdErr=" + lines, "sfff ff 1 1024"},
		{"odd-job-name", "92", "   Account=" + lines, "", "sfff ff 1 1024"},
		{"odd-job-name", "92", "", "   MailUser=" + block, "suuu ff 1 1024"},
		{"odd-job-name", "92", "   Account=" + block + "\nJobId=93 JobName=x", "", "suuu ff 1 1024"},
		{"completing", "6", "", "   StdErr=" + lines, "uuuu uu 2 4096"},
		{"completing", "6", "", "   StdErr=" + block, "uuuu uu 2 4096"},
	} {
		r := load(t, c.recording)
		r.Jobs[c.id] = slices.Concat(r.Jobs[c.id][:1], []string{c.before}, r.Jobs[c.id][1:], []string{c.after})
		v := r.view(t, Rules{}, Snapshot{})
		if got := fmt.Sprint(states(v), " ", v.Load.Node.Held.CPUs, v.Load.Node.Held.Mem); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestIndexesThatAreFirstReadWhileCompletingAreNotTrusted(t *testing.T) {
	r := load(t, "completing")
	r.Jobs["6"][3] += "gpu:a100:2(IDX:2-3)"
	if got := states(r.view(t, Rules{}, Snapshot{})); got != "uuuu uu" {
		t.Errorf("got %s", got)
	}
}

func TestPartOfAJobIsAskedAboutAlone(t *testing.T) {
	for _, part := range []string{"1_3", "1+0"} {
		r := load(t, "gpu-jobs")
		r.parts = map[string]string{"1": part}
		r.Jobs[part], r.Jobs["1"] = r.Jobs["1"], slices.Concat(r.Jobs["1"], r.Jobs["3"])
		if v := r.view(t, Rules{}, Snapshot{}); fmt.Sprint(v.Snapshot.OnNode[0].Allocation) != "{2 4096 [{gpu a100 1 [0]}]}" {
			t.Errorf("%s: got %v", part, v.Snapshot.OnNode[0].Allocation)
		}
	}
}

func TestANodesQueueIsNotFilteredByPartition(t *testing.T) {
	r := load(t, "gpu-jobs")
	r.view(t, Rules{}, Snapshot{})
	if !slices.Contains(r.calls, "squeue -h -r -a") {
		t.Errorf("got %q", r.calls)
	}
}

func TestCPUsPerTaskAreNoGRES(t *testing.T) {
	r := load(t, "gpu-jobs")
	r.Queue[0][13] = "cpu=2,gres/gpu=1"
	if job := r.view(t, Rules{}, Snapshot{}).Snapshot.OnNode[0]; fmt.Sprint(job.OtherGRES, len(job.Allocation.GRES)) != "[{gpu  1 []}] 1" {
		t.Errorf("got %+v", job)
	}
}

func TestAJobBehindAnotherPartitionsWaitsForRoom(t *testing.T) {
	r := load(t, "reserved")
	r.Reservations, r.Queue[0][3] = "", "Nodes required for job are DOWN, DRAINED or reserved for jobs in higher priority partitions"
	if n := r.view(t, Rules{Yield: true}, Snapshot{}).Load.Node; !strings.Contains(n.Closed, "come first") {
		t.Errorf("got %+v", n)
	}
}

func TestANodesShareOfAReservation(t *testing.T) {
	for text, want := range map[string]string{
		"Nodes=node[1-2] NodeCnt=2 CoreCnt=18 TRES=cpu=18":                                                            "16 true 0",
		"Nodes=node1 NodeCnt=1 CoreCnt=3 TRES=cpu=3":                                                                  "3 false 13",
		"Nodes=node[1-2] NodeCnt=2 CoreCnt=8   NodeName=node1 CoreIDs=0-1,4   NodeName=node2 CoreIDs=0-4 TRES=cpu=16": "6 false 10",
	} {
		r := load(t, "idle")
		r.Reservations = "ReservationName=r " + text + " State=ACTIVE"
		v := r.view(t, Rules{}, Snapshot{})
		if got := fmt.Sprint(v.Load.Node.Reserved.CPUs, v.Load.Node.Closed != "", v.Load.Partitions[0].Free.CPUs); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestAGrantDoesNotFreeWhatAnotherJobHas(t *testing.T) {
	for name, want := range map[string]string{"shard": "ssff", "placeholder": "ffff"} {
		r := load(t, name)
		r.Queue = slices.DeleteFunc(r.Queue, func(row []string) bool { return name == "placeholder" && row[4] != "0" })
		v := r.view(t, Rules{}, Snapshot{})
		var got string
		for i := range 4 {
			state, _ := v.GrantedState(api.Device{Nodes: []string{fmt.Sprint("/dev/gpu", i)}})
			got += string(state[0])
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestARestartOfSlurmdEvictsOnlyBesideAJobWithGRES(t *testing.T) {
	for name, want := range map[string]api.State{"idle": api.Free, "shard": api.Unknown} {
		v := load(t, name).view(t, Rules{}, Snapshot{})
		v.UnitsFailure = "slurmd has yet to list them"
		if state, _ := v.BorrowedState(api.Device{Nodes: []string{"/dev/gpu3"}}); state != want {
			t.Errorf("%s: got %s, want %s", name, state, want)
		}
	}
}

func TestANodeIsClosedWhileThePartitionOfItsPlaceholdersIs(t *testing.T) {
	r, state := load(t, "idle"), ""
	slurm := func(ctx context.Context, c slurmcli.Command) (string, string, error) {
		out, said, err := r.slurm(ctx, c)
		return strings.Replace(out, "State=UP", "State="+strings.ToUpper(state), 1), said, err
	}
	in := Input{Scope: Scope{Node: "node1", Fenced: true}}
	for _, c := range [][2]string{{"drain", "Slurm's partition main is drain"}, {"up", ""}} {
		var err error
		state = c[0]
		in.Snapshot, err = Reader{Client: slurm, Scope: in.Scope}.Poll(t.Context(), WholeQueue, in.Snapshot)
		if got := NewView(in).Load.Node.Closed; err != nil || got != c[1] {
			t.Errorf("%s: got %q, %v", state, got, err)
		}
	}
}
