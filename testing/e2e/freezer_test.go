package e2e

import (
	"os"
	"path/filepath"
	"testing"
)

// onlyV1 is for a test that needs a freezer, or a real Mesos.
func onlyV1(t *testing.T) []mode {
	t.Helper()
	if confinedModes(t)[0] != v1 {
		t.Skip("needs cgroup v1")
	}
	return []mode{v1}
}

// freezer is a frozen v1 cgroup. A process that joins it holds off SIGKILL, as
// one stuck in a driver does.
type freezer struct {
	t   *testing.T
	dir string
}

func (h *host) freezer() freezer {
	t := h.t
	t.Helper()
	f := freezer{t, filepath.Join(ownCgroup(t, cgroupRoot+"/freezer", "freezer"), filepath.Base(h.container.dirs[0]), "stuck")}
	must(t, os.Mkdir(f.dir, 0o755))
	t.Cleanup(f.thaw)
	must(t, os.WriteFile(f.dir+"/freezer.state", []byte("FROZEN"), 0))
	return f
}

func (f freezer) thaw() { must(f.t, os.WriteFile(f.dir+"/freezer.state", []byte("THAWED"), 0)) }
