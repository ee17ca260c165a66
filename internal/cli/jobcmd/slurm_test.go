package jobcmd

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func TestOnlyANewFlagMakesARequestThatOldProgramsRefuse(t *testing.T) {
	script := filepath.Join(t.TempDir(), "train.sh")
	if err := os.WriteFile(script, []byte("#!/bin/sh\n#SBATCH --ntasks=4 -N 2 -J train\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for flags, want := range map[string]string{
		"--partition main":           `{"partition":"main","nodes":2}`,
		"--partition main --qos low": `{"partition":"main","nodes":2,"options":{"ntasks":"4","qos":"low"}}`,
	} {
		var remarks strings.Builder
		cmd := new(cobra.Command)
		cmd.SetErr(&remarks)
		build := requestFlags(cmd, nil)
		if err := cmd.ParseFlags(strings.Fields(flags)); err != nil {
			t.Fatal(err)
		}
		request, err := build([]string{"sh", script})
		if got, _ := json.Marshal(request.Slurm); err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v; want %s", flags, got, err, want)
		}
		if !strings.Contains(remarks.String(), "no effect for what Hotbay sets: --job-name") {
			t.Errorf("%s: got the remarks %q", flags, &remarks)
		}
	}
}
