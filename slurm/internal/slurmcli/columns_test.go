package slurmcli

import (
	"context"
	"fmt"
	"testing"
)

// answering is a Slurm of that version whose commands print the same, and succeed.
func answering(version, stdout, stderr string) Client {
	return func(_ context.Context, c Command) (string, string, error) {
		if c.Args[1] == "--version" {
			return version, "", nil
		}
		return stdout, stderr, nil
	}
}

func TestAColumnThatSinfoLacksIsNamed(t *testing.T) {
	const line = "main|up|node1||1/15/0/16|32768|1024|(null)|gpu:0|\n"
	const want = "sinfo of Slurm 20.11.9 has no column StateComplete: Hotbay needs Slurm 21.08 or later"
	for _, stderr := range []string{"sinfo: error: Invalid job format specification: StateComplete\n", ""} {
		if _, err := answering("slurm 20.11.9\n", line, stderr).Partitions(t.Context(), []string{"main"}); fmt.Sprint(err) != want {
			t.Errorf("%q: got %v", stderr, err)
		}
	}
}

func TestAColumnThatSqueueLacksIsNamedUnlessItIsOptional(t *testing.T) {
	const complaint = "squeue: error: Invalid job format specification: "
	for _, c := range []struct{ version, stderr, want string }{
		{"slurm-wlm 22.05.8", complaint + "ExcNodes\n", "<nil>"},
		{"slurm 17.11.2", complaint + "ExcNodes\n" + complaint + "tres-per-job\n", "squeue of Slurm 17.11.2 has no column tres-per-job: Hotbay needs Slurm 21.08 or later"},
		{"", complaint + "Name\n", "squeue of this release of Slurm has no column Name: Hotbay needs Slurm 21.08 or later"},
	} {
		if _, err := answering(c.version, "", c.stderr).Queue(t.Context(), nil); fmt.Sprint(err) != c.want {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
