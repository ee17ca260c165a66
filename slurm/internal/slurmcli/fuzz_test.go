package slurmcli

import (
	"context"
	"strings"
	"testing"
)

func FuzzLists(f *testing.F) {
	f.Add("n[01-03,7]x[1-2],m1")
	f.Add("gpu:a100:3(IDX:0,2-3),card:1K,gres/shard:2(0/4,2/4)")
	f.Fuzz(func(t *testing.T, text string) {
		if names, _ := expand(text); len(names) > maxListed+len(text) {
			t.Errorf("got %d names", len(names))
		}
		list, _ := parseGRES(text)
		for _, g := range list {
			if g.Name == "" || g.Count < 0 {
				t.Errorf("got %+v", g)
			}
		}
	})
}

// A negative amount would make room that is not there.
func FuzzOutput(f *testing.F) {
	f.Add("NodeName=n State=IDLE Partitions=main CPUTot=8 CPUAlloc=0 RealMemory=8192 AllocMem=0 Gres=gpu:2\n   Reason=a b")
	f.Add("JobId=1 \n   JOB_GRES=gpu:1\n     Nodes=n CPU_IDs=0-1 Mem=1024 GRES=gpu:1(IDX:0)\n   MinCPUsNode=1 MinMemoryCPU=512M")
	f.Add("main|up|n|idle|0/8/0/8|8192|0|(null)|(null)|\n")
	f.Add("1|0|RUNNING|None|2|u|main|n|1|2|cpu=2,mem=4G|gres:gpu:1|N/A|N/A|N/A|0:0|train|1|77|NONE|\n")
	f.Add("ReservationName=r Nodes=n[1-2] Flags=MAINT NodeName=n1 CoreIDs=0-1 TRES=cpu=2 Users=a State=ACTIVE")
	f.Add("slurmd: Gres Name=gpu Type=a100 Count=2 Index=0 ID=1 File=/dev/nvidia[0-1]")
	f.Fuzz(func(t *testing.T, output string) {
		s := Client(func(_ context.Context, c Command) (string, string, error) {
			if c.Args[0] == "squeue" {
				return strings.ReplaceAll(output, "|", c.Env[0][strings.LastIndex(c.Env[0], ":")+1:]), "", nil
			}
			return output, "", nil
		})
		if n, err := s.Node(t.Context(), "n"); err == nil && min(n.CPUs, n.UsedCPUs, n.Mem, n.UsedMem) < 0 {
			t.Errorf("got %+v", n)
		}
		jobs, _ := s.Queue(t.Context(), nil)
		for _, job := range jobs {
			if min(job.ID, job.Nodes, job.CPUs, job.Mem) < 0 {
				t.Errorf("got %+v", job)
			}
		}
		// These must only return.
		_, _ = s.Allocation(t.Context(), Job{ID: 1, Nodes: 1}, "n")
		_, _ = s.Partitions(t.Context(), []string{"main"})
		_, _ = s.Reservations(t.Context())
		_, _ = s.Units(t.Context(), Node{Name: "n"})
	})
}
