package jobcmd

import (
	"os"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
)

func TestAScriptIsNotSentToSlurm(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("train.sh", nil, 0o755); err != nil {
		t.Fatal(err)
	}
	for dir, want := range map[string]bool{"": true, "/shared": false} {
		job := jobs.Job{Request: jobs.Request{Command: []string{"./train.sh"}, Dir: dir, Slurm: new(api.SlurmJob)}}
		job.State = jobs.Failed
		if hint := new(jobFiles).explainFailure(job); strings.Contains(hint, "--chdir") != want {
			t.Errorf("in the folder %q: got %q", dir, hint)
		}
	}
}
