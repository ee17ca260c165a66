package load

import (
	"fmt"
	"strings"
	"testing"
)

func TestShardsOnANodeWithSeveralTypes(t *testing.T) {
	// The types alternate. The job has a shard of gpu 2, which is the second of type a.
	for used, want := range map[string]string{
		"shard:a:1(0/2,1/2),shard:b:0(0/2,0/2)": "ffsf ff",
		"shard:a:1(0/2,1/2),shard:b:1(0/2,1/2)": "uusu ff", // no job in the queue has the other
	} {
		r := loadRelease(t, "26.05", "shard-some-gpus")
		r.Node[2] = "   Gres=gpu:a:2,gpu:b:2,card:2,shard:a:4,shard:b:4"
		r.Node[3] = "   GresUsed=gpu:a:0(IDX:N/A),gpu:b:0(IDX:N/A),card:0," + used
		r.Slurmd = r.Slurmd[:1]
		for i, kind := range strings.Fields("a b a b") {
			r.Slurmd = append(r.Slurmd,
				fmt.Sprintf("Gres Name=shard Type=%s Count=2 File=/dev/gpu%d", kind, i),
				fmt.Sprintf("Gres Name=gpu Type=%s Count=1 File=/dev/gpu%d", kind, i))
		}
		if got := states(r.view(t, Rules{}, Snapshot{})); got != want {
			t.Errorf("%s: got %s, want %s", used, got, want)
		}
	}
}

func TestAHiddenJobsShardIsSeenBesideAWholeGPU(t *testing.T) {
	r := loadRelease(t, "26.05", "shard")
	r.Queue = nil
	if got := states(r.view(t, Rules{}, Snapshot{})); got != "ssff ff" {
		t.Errorf("got %s", got)
	}
}
