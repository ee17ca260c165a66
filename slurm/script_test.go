package slurm

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAScriptIsReadOnlyByAPathThatItsUserCanTake(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can take another user's rights")
	}
	dir := t.TempDir()
	must(t, os.Chmod(filepath.Dir(dir), 0o755))
	must(t, os.Chmod(dir, 0o755))
	must(t, os.Mkdir(dir+"/private", 0o700))
	for _, folder := range []string{"/private/inner", "/public"} {
		must(t, os.Mkdir(dir+folder, 0o755))
		must(t, os.WriteFile(dir+folder+"/script", []byte("#SBATCH -N 2\n"), 0o644))
	}
	inner, err := os.Open(dir + "/private/inner")
	must(t, err)
	defer inner.Close()
	magic := fmt.Sprint("/proc/self/fd/", inner.Fd())
	must(t, os.Symlink(magic, dir+"/magic"))
	must(t, os.Symlink("public", dir+"/link"))
	for path, want := range map[string]bool{
		"public/script": true, "link/script": true, "./public": false,
		"private/inner/script": false, magic + "/script": false, "magic/script": false, "/proc/self/maps": false,
	} {
		job := aJob()
		job.User, job.Command = User{UID: 65534, GID: 65534}, []string{path}
		if job, err = job.withDirectives(t.Context(), dir, time.Hour); err != nil || job.directivesRead != want {
			t.Errorf("%s: got %t, %v; want %t", path, job.directivesRead, err, want)
		}
	}
}
