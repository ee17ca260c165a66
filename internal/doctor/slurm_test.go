package doctor

import (
	"testing"

	"github.com/hotbay/hotbay/slurm"
)

func TestAMissingWorkDirIsAWarning(t *testing.T) {
	dir := t.TempDir()
	for workDir, want := range map[string]int{"": 0, dir: 0, dir + "/none": 1} {
		if got := judgeSlurmWorkDir(slurm.Config{Partitions: []string{"main"}, WorkDir: workDir}); len(got) != want {
			t.Errorf("%q: got %v", workDir, got)
		}
	}
}
