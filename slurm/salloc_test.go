package slurm

import (
	"errors"
	"testing"

	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

func TestAUsersPlaceholderMustBeWhatWasAskedFor(t *testing.T) {
	r, node := request{cpus: 2, mem: 100, gres: map[string]int{"gpu": 1}}, slurmcli.Node{Name: "n", Mem: 8192}
	for name, change := range map[string]func(*slurmcli.Job, *slurmcli.Allocation){
		"":             func(*slurmcli.Job, *slurmcli.Allocation) {},
		"another node": func(job *slurmcli.Job, _ *slurmcli.Allocation) { job.NodeList = "m" },
		"more GPUs":    func(job *slurmcli.Job, _ *slurmcli.Allocation) { job.NodeGRES[0].Count++ },
		"fewer CPUs":   func(_ *slurmcli.Job, has *slurmcli.Allocation) { has.CPUs = 1 },
		"less memory":  func(_ *slurmcli.Job, has *slurmcli.Allocation) { has.Mem = 1 },
	} {
		job, has := slurmcli.Job{NodeList: "n", NodeGRES: []slurmcli.GRES{{Name: "gpu", Count: 1}}}, slurmcli.Allocation{CPUs: 4, Mem: 100}
		if change(&job, &has); r.isMetBy(job, has, node) != (name == "") {
			t.Errorf("it is misjudged with %q", name)
		}
	}
}

func TestOnlyWhatAUserMayNotDoIsRefused(t *testing.T) {
	for words, want := range map[string]bool{"Invalid account or account/partition combination specified": true, "Protocol authentication error": false} {
		if err := (request{user: new(User)}).explain(errors.New("salloc: error: " + words)); errors.Is(err, ErrRefused) != want {
			t.Errorf("%s: got %v", words, err)
		}
	}
}
