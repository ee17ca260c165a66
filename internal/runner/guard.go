package runner

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
)

// restoreEvery is how soon a task gets back what a parent cgroup has taken from it.
const restoreEvery = 5 * time.Second

// guard keeps a task's cgroup in step with its claim, through the grace period too:
// the kernel gives a pulled card's number to the next one at once.
type guard struct{ task *Execution }

// sync lets the cgroup open exactly the devices that the claim has now.
func (g guard) sync(ctx context.Context) ([]devicemgr.Grant, error) {
	allocation := g.task.Allocation
	return allocation.Sync(ctx, func(grants []devicemgr.Grant) error {
		if allocation.Check != nil {
			for _, grant := range grants {
				if err := allocation.Check(grant); err != nil {
					return err
				}
			}
		}
		return g.task.Group.SetDevices(devicesOf(grants))
	})
}

// run syncs at each change, and stops the task when a device has been away for longer
// than it may be.
func (g guard) run(ctx context.Context) {
	away := map[string]absence{}
	defer func() {
		for _, timer := range away {
			timer.Stop()
		}
	}()
	restore := time.NewTicker(restoreEvery)
	defer restore.Stop()
	var denied error
	defer func() { g.report(denied, nil) }()
	for {
		select {
		case <-ctx.Done():
			return
		case <-restore.C:
			now := g.task.Group.RestoreDevices()
			g.report(denied, now)
			denied = now
			continue
		case <-g.task.Allocation.Changed():
		}
		grants, err := g.sync(ctx)
		if ctx.Err() != nil {
			return
		} else if err != nil {
			g.task.Stop(ResultOf(err), 0) // it may still be able to open what is no longer its own
			return
		}
		g.timeAbsences(grants, away)
	}
}

// absence is the timer of a device that is unplugged, and the wait that it was set to.
type absence struct {
	*time.Timer
	wait time.Duration
}

// timeAbsences keeps a timer in away for each device that is unplugged. The time starts anew
// when the wait changes, as it does after the device has been switched on.
func (g guard) timeAbsences(grants []devicemgr.Grant, away map[string]absence) {
	t := g.task
	for _, grant := range grants {
		timer, wasAway := away[grant.ID]
		if wasAway && grant.Away && timer.wait == grant.ReplugWait {
			continue
		} else if wasAway {
			timer.Stop()
			delete(away, grant.ID)
		}
		if grant.Away {
			t.runner.Log.Warn("device unplugged", "task", t.ID, "device", grant.ID, "replug_wait", grant.ReplugWait)
			stop := func() { t.Stop(unplugged(grant, grant.ReplugWait), t.Grace) }
			away[grant.ID] = absence{time.AfterFunc(grant.ReplugWait, stop), grant.ReplugWait}
		} else if wasAway {
			t.runner.Log.Info("device is back", "task", t.ID, "device", grant.ID)
		}
	}
}

// report shows as a problem that the task cannot use its devices. It runs on, since
// the denial may pass.
func (g guard) report(before, now error) {
	if fmt.Sprint(before) != fmt.Sprint(now) {
		g.task.runner.Registry.SetProblem("devices of task "+g.task.ID, now)
	}
}

func devicesOf(grants []devicemgr.Grant) []cgroup.Device {
	var devices []cgroup.Device
	for _, grant := range grants {
		for _, n := range grant.Nodes {
			d := cgroup.Device{Name: path.Join(grant.ID, n.Name), HostPath: n.Path, Block: n.Block, Major: n.Major, Minor: n.Minor, Instance: n.Instance}
			if slices.Contains(grant.Parts, n.Name) {
				d.Link = d.Name + ".host"
			}
			devices = append(devices, d)
		}
	}
	return devices
}
