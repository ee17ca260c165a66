package load

import (
	"fmt"
	"testing"
	"time"

	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

func gpus(kind string, count int64) []slurmcli.GRES {
	return []slurmcli.GRES{{Name: "gpu", Type: kind, Count: count}}
}

func aNode() slurmcli.Node {
	return slurmcli.Node{Name: "n2", State: "mixed", CPUs: 16, Mem: 32768, GRES: gpus("a100", 4), Features: []string{"ib", "amd"}}
}

func TestOnlyJobsThatCouldUseTheNodeWaitForIt(t *testing.T) {
	s := Snapshot{Node: aNode(), Reservations: []slurmcli.Reservation{
		{Name: "here", Nodes: "n1"}, {Name: "here", Nodes: "n2"}, {Name: "there", Nodes: "n1"}, {Name: "flex", Nodes: "n1", Flexible: true},
	}}
	type job = slurmcli.Job
	type where = slurmcli.Where
	for want, jobs := range map[bool][]job{
		true: {
			{}, {CPUs: 16, Mem: 32768, NodeGRES: gpus("", 4)}, {OtherGRES: gpus("a100", 1)}, {Nodes: 2, CPUs: 40, OtherGRES: gpus("", 10)},
			{NodeGRES: gpus("", 4), OtherGRES: append(gpus("", 4), gpus("", 1)...)}, {NodeGRES: gpus("", 2), OtherGRES: gpus("", 4)},
			{Nodes: 1, Where: where{Required: "n[1-2]"}}, {Nodes: 2, Where: where{Required: "n1"}}, {Where: where{Excluded: "n[1,3]"}},
			{Where: where{Reservation: "here"}}, {Where: where{Reservation: "flex"}}, {Where: where{Reservation: "licences"}},
		},
		false: {
			{CPUs: 17}, {Mem: 32769}, {NodeGRES: gpus("", 5)}, {NodeGRES: gpus("v100", 1)}, {Nodes: 2, NodeGRES: gpus("", 8)},
			{NodeGRES: []slurmcli.GRES{{Name: "fpga", Count: 1}}}, {Nodes: 1, Where: where{Required: "n1"}}, {Nodes: 1, Where: where{Required: "n[1,3]"}},
			{Where: where{Excluded: "n[1-3]"}}, {Where: where{Reservation: "there"}}, {Where: where{Constraint: "intel"}},
		},
	} {
		for _, job := range jobs {
			if s.couldRun(job) != want {
				t.Errorf("%+v: want %t", job, want)
			}
		}
	}
}

func TestConstraints(t *testing.T) {
	for constraint, want := range map[string]bool{
		"ib": true, "ib&amd": true, "ib,intel": false, "intel|amd": true, "ib|amd&intel": false, "intel&ib|amd": true, "ib|(amd&intel)": true,
		"[intel|arm]": false, "ib&[intel|amd]": true, "[intel*2&arm*1]": true, "i": false, "(intel": true, ")(|&": true,
	} {
		if meetsConstraint(aNode().Features, constraint) != want {
			t.Errorf("%s: want %t", constraint, want)
		}
	}
}

func TestHoldBackLeavesWhatTheQueueCouldNeverUse(t *testing.T) {
	s := Snapshot{Node: aNode()}
	for id := range int64(100) {
		s.Waiting = append(s.Waiting, slurmcli.Job{ID: id, CPUs: 2, Mem: 1024, NodeGRES: gpus("", 1)})
	}
	v := NewView(Input{Scope: Scope{Node: "n2"}, Rules: Rules{HoldBack: true}, Snapshot: s})
	if got := fmt.Sprint(v.Load.Node.Reserved, v.Free); got != "{8 4096 map[]} {8 28672 map[]}" {
		t.Errorf("got %s", got)
	}
}

func TestAQuietNodeReadsJobsOnlyWhenItsRecordChanges(t *testing.T) {
	r := load(t, "gpu-jobs")
	s := r.view(t, Rules{}, Snapshot{}).Snapshot
	poll := func(want ...string) {
		t.Helper()
		r.calls = nil
		var err error
		s, err = Reader{Client: r.slurm, Scope: Scope{Node: "node1"}}.Poll(t.Context(), NodeRecord, s)
		if must(t, err); fmt.Sprint(r.calls[1:]) != fmt.Sprint(want) || len(s.OnNode) == 0 {
			t.Errorf("got %q, and %d jobs", r.calls, len(s.OnNode))
		}
	}
	const jobs = "squeue -h -r -a -w node1"
	poll()
	s.Node.UsedMem++
	poll(jobs)
	s.OnNode = append(s.OnNode, s.OnNode[0]) // as if one had begun between the calls, and ended since
	poll(jobs)
	s.JobsAt = s.JobsAt.Add(-quietTTL)
	poll(jobs)
	poll()
}

func TestAQuietNodeAsksAboutEachPlaceholderAlone(t *testing.T) {
	r := load(t, "placeholder")
	before := r.view(t, Rules{}, Snapshot{}).Snapshot
	r.calls = nil
	s, err := Reader{Client: r.slurm, Scope: Scope{Node: "node1"}}.Poll(t.Context(), NodeRecord, before)
	if must(t, err); s.Depth != NodeRecord || len(s.HotbayJobs) != 2 || len(r.calls) != 3 {
		t.Errorf("got %q, and %+v", r.calls, s.HotbayJobs)
	}
}

func TestAnOlderReleasesPollIsReadAgain(t *testing.T) {
	r := load(t, "idle")
	old := r.view(t, Rules{}, Snapshot{}).Snapshot
	old.JobsAt, r.calls = time.Time{}, nil
	s, err := Reader{Client: r.slurm, Scope: Scope{Node: "node1", Fenced: true}}.Poll(t.Context(), WholeQueue, old)
	if must(t, err); old.HasQueue() || !s.HasQueue() || len(r.calls) != 4 {
		t.Errorf("got %q", r.calls)
	}
}
