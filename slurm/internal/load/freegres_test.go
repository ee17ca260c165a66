package load

import (
	"context"
	"fmt"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// partitionOf summarizes the partition main, from what sinfo and scontrol print.
func partitionOf(t *testing.T, sinfo, nodes string) api.SlurmPartition {
	t.Helper()
	found, err := slurmcli.Client(func(_ context.Context, c slurmcli.Command) (string, string, error) {
		if c.Args[0] == "sinfo" {
			return sinfo, "", nil
		}
		return nodes, "", nil
	}).Partitions(t.Context(), []string{"main"})
	must(t, err)
	return summarize("main", found["main"], nil, nil)
}

func TestWhatSlurmKeepsForTheSystemIsNotFreeInAPartition(t *testing.T) {
	p := partitionOf(t, `main|up|n1|mixed|3/13/0/16|32768|300|(null)|(null)|
main|up|n2|allocated|14/2/0/16|32768|300|gpu:1|gpu:0|
main|up|n3|idle|0/4/0/4|1000|0|(null)|(null)|
main|up|deleted|idle|0/1/0/1|1|0|(null)|(null)|
`, `NodeName=n1
   CPUEfctv=14 CPUTot=16
   CoreSpecCount=2 CPUSpecList=14-15 MemSpecLimit=1024

NodeName=n2
   CPUTot=16
   CoreSpecCount=2

NodeName=n3
   CPUEfctv=4 CPUTot=4
   Comment=try MemSpecLimit=500
`)
	if got := fmt.Sprint(p.Free, p.Largest, p.LargestNode); got != "{16 32445 map[]} {11 31444 map[]}n1" {
		t.Errorf("got %s", got)
	}
}

func TestFreeGPUsShardsAndMPS(t *testing.T) {
	for _, c := range []struct{ name, gres, used, want string }{
		{"idle", "gpu:2,shard:8", "gpu:0,shard:0(IDX:N/A)", "gpu:2 shard:8"},
		{"22.05 counts GPUs", "gpu:2,shard:8", "gpu:0,shard:2(IDX:0-1)", "gpu:0 shard:0"},
		{"22.05 with MPS", "gpu:4,mps:400", "gpu:1,mps:1(IDX:1)", "gpu:2 mps:0"},
		{"22.05 with a whole GPU", "gpu:2,shard:8", "gpu:1,shard:0(IDX:N/A)", "gpu:1 shard:0"},
		{
			"22.05 with an idle type", "gpu:a:1,gpu:b:1,shard:a:4,shard:b:2", "gpu:a:0(IDX:N/A),gpu:b:0(IDX:N/A),shard:a:1(IDX:0),shard:b:0(IDX:N/A)",
			"gpu:1 gpu:a:0 gpu:b:1 shard:2 shard:a:0 shard:b:2",
		},
		{"before slurmd registers", "gpu:a:2,gpu:b:2,shard:8", "gpu:a:0,gpu:b:0,shard:2", "gpu:2 gpu:a:0 gpu:b:0 shard:0"},
		{"23.11", "gpu:3,shard:12", "gpu:(null):0(IDX:N/A),shard:(null):3(3/4,0/4,0/4)", "gpu:2 shard:9"},
		{"23.11 with a whole GPU that has no shards", "gpu:3,shard:8", "gpu:1(IDX:0),shard:1(0/0,1/4,0/4)", "gpu:1 shard:7"},
		{"23.11 with a whole GPU that has some", "gpu:3,shard:8", "gpu:1(IDX:2),shard:1(0/0,1/4,0/4)", "gpu:1 shard:3"},
		{"23.11 with a whole GPU of no index", "gpu:3,shard:6", "gpu:1,shard:0(0/0,0/2,0/4)", "gpu:2 shard:2"},
		{"23.11 with MPS", "gpu:4,mps:400", "gpu:1(IDX:0),mps:50(0/100,50/100,0/100,0/100)", "gpu:2 mps:50"},
		{
			"23.11 with two types", "gpu:a:2,gpu:b:2,shard:a:8,shard:b:4", "gpu:a:0(IDX:N/A),gpu:b:1(IDX:3),shard:a:2(0/4,2/4),shard:b:0(0/2,0/2)",
			"gpu:2 gpu:a:1 gpu:b:1 shard:8 shard:a:6 shard:b:2",
		},
		{"26.05", "gpu:4,shard:8", "gpu:1,shard:2(-/2,2/2,0/2,0/2)", "gpu:2 shard:4"},
	} {
		p := partitionOf(t, "main|up|n|mixed|2/14/0/16|32768|200|"+c.gres+"|"+c.used+"|\n", "NodeName=n CPUTot=16")
		if got := fmt.Sprint(p.Free.GRES); got != "map["+c.want+"]" {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}
