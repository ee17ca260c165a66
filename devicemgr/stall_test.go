package devicemgr

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr/internal/statedir"
)

func TestAPipeAmongTheCordonsIsOneAndStallsNothing(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2))
	must(t, os.Mkdir(statedir.CordonDir(s.dir), 0o755))
	must(t, syscall.Mkfifo(filepath.Join(statedir.CordonDir(s.dir), "a.json"), 0o644))
	r := s.open("")
	r.claim(api.Request{Class: "card"})
	r.shows("a=cordoned b=claimed")
}

// The end-to-end tests stall a real mount. Here a lane is kept busy, which needs no root.
func TestNoHolderWaitsForAStalledStateFolder(t *testing.T) {
	s := newSite(t, cardAt("a", "1", 1), cardAt("b", "2", 2))
	r := s.own()
	r.lend("a", 0)
	guest := r.borrow("guest", patient("a"))

	thaw := make(chan error)
	stall := func() error { return <-thaw }
	defer close(thaw)
	go func() { _ = r.state.Writes.Do(t.Context(), stall) }()
	_ = r.state.Reads.Do(t.Context(), stall)
	r.shows("a=claimed b=unknown", "is stalled")
	_, withDevice := r.try(named("b"))
	_, without := r.try()
	if !errors.Is(withDevice, api.ErrUnavailable) || !errors.Is(without, api.ErrUnavailable) {
		t.Errorf("got %v and %v", withDevice, without)
	}

	r.SetProblem("test", nil)
	s.set(nil, cardAt("b", "2", 2))
	guest.Rescan(t.Context())
	r.scan()
	syncs(t, guest, "[]away")
	s.replug(r, cardAt("a", "1", 3), cardAt("b", "2", 2))
	syncs(t, guest, "[]away [3]")
	must(t, guest.Release())
	r.shows("a=unknown b=unknown", "is stalled")

	thaw <- nil
	thaw <- nil
	r.shows("a=reserved b=free")
	r.claim(named("b"))
}

func TestTasksStartWhileOnlyWritesAreStalled(t *testing.T) {
	r := newSite(t, cardAt("a", "1", 1)).own()
	r.lend("a", 0)
	ann := api.Claimant{User: "ann"}
	demand := api.Demand{ID: "back", Owner: ann, Task: "job", Devices: []api.Request{named("a")}}
	_, err := r.Reclaim(t.Context(), "", demand, 0)
	must(t, err)

	thaw := make(chan struct{})
	defer close(thaw)
	_ = r.state.Writes.Do(t.Context(), func() error {
		<-thaw
		return nil
	})
	demand.ID = "again"
	if _, err := r.Reclaim(t.Context(), "", demand, 0); err == nil {
		t.Error("a reclaim that was not written has succeeded")
	}
	_, err = r.Claim(t.Context(), Want{Holder: api.Holder{Task: "job"}, Claimant: ann, Requests: demand.Devices})
	must(t, err)
}
