package e2e

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// stallable makes state_dir a link, which stall turns to a FUSE mount that nobody
// serves. Every use of that hangs, as on a lost network mount. It must come before
// the executors start.
func (h *host) stallable() (stall, heal func()) {
	t := h.t
	t.Helper()
	server, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		t.Skip("a stalled mount needs FUSE: ", err)
	}
	must(t, errors.Join(os.Mkdir(h.path("sound"), 0o755), os.Mkdir(h.path("stalled"), 0o755), os.Symlink("sound", h.path("state"))))
	must(t, unix.Mount("stalled", h.path("stalled"), "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", server.Fd())))
	turn := func(target string) {
		must(t, errors.Join(os.Symlink(target, h.path("link")), os.Rename(h.path("link"), h.path("state"))))
	}
	heal = sync.OnceFunc(func() {
		must(t, errors.Join(server.Close(), unix.Unmount(h.path("stalled"), unix.MNT_DETACH)))
		turn("sound")
	})
	t.Cleanup(heal)
	return func() { turn("stalled") }, heal
}

func TestAStalledStateDirBlocksNoKillAndNoRevocation(t *testing.T) {
	aloneInEach(t, func(t *testing.T, h *host) {
		held, replugged, spare := h.plug(1), h.plug(2), h.plug(3)
		stall, heal := h.stallable()
		a := h.start()
		defer heal()
		a.run(task("killed", obedient, the(held)))
		a.run(task("waiting", obedient, waiting(the(replugged), 2*patience)))

		stall()
		a.launch(task("refused", "true", the(spare)))
		a.ends("refused", mesos.TaskDropped, api.CauseDeviceUnavailable, h.path("state"), "is stalled")
		a.seesProblem("state_dir", "is stalled")
		a.sees(spare.ID, api.Unknown)

		a.kill("killed")
		a.sees(held.ID, api.Unknown)
		h.pull(replugged)
		a.sees(replugged.ID, absent)
		eventually(t, "the task has lost its card", func() bool { return a.ask("waiting", `test -c "$HOTBAY_DEVICE_NODES"; echo $?`) == "1" })
		back := h.plug(2)
		eventually(t, "the task has its card again", func() bool { return a.ask("waiting", `test -c "$HOTBAY_DEVICE_NODES"; echo $?`) == "0" })
		a.opens("waiting", back.Node)

		heal()
		a.sees(spare.ID, api.Free)
		a.finish(task("next", "true", the(held)))
	})
}
