package executor

import (
	"context"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/mesos"
)

// restoreEvery is how soon a task gets back what a parent cgroup has taken from it.
const restoreEvery = 5 * time.Second

// guard keeps a task's group in step with its claim, through the grace period
// too: the kernel gives a pulled card's number to the next one at once.
type guard struct {
	task  *task
	claim *devicemgr.Claim
	group group
}

func (g guard) sync(ctx context.Context) ([]devicemgr.Grant, error) {
	return g.claim.Sync(ctx, func(grants []devicemgr.Grant) error {
		if i := slices.IndexFunc(grants, g.isSlurms); i >= 0 {
			return ending{mesos.TaskFailed, api.CauseDeviceRemoved, "", "device " + grants[i].ID + " was plugged in as one of Slurm's"}
		}
		return g.group.SetDevices(devicesOf(grants))
	})
}

// isSlurms finds a card that has come back where no placeholder keeps Slurm off
// it. One that was Slurm's from the start cannot wait for a replug.
func (g guard) isSlurms(grant devicemgr.Grant) bool {
	d := api.Device{ID: grant.ID}
	for _, n := range grant.Nodes {
		d.Nodes = append(d.Nodes, n.Path)
	}
	return grant.ReplugWait > 0 && !slices.Contains(g.task.borrowed, api.SlurmReservation) && g.task.executor.Slurm.Fences(d)
}

// run stops the task when a device has been away for longer than it may be.
func (g guard) run(ctx context.Context) {
	t := g.task
	away := map[string]*time.Timer{}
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
			now := g.group.RestoreDevices()
			g.report(denied, now)
			denied = now
			continue
		case <-g.claim.Changed():
		}
		grants, err := g.sync(ctx)
		if ctx.Err() != nil {
			return
		} else if err != nil {
			// It may still be able to open what is no longer its own.
			t.stop(endingOf(err), 0)
			return
		}
		for _, grant := range grants {
			switch timer := away[grant.ID]; {
			case grant.Away && timer == nil:
				t.executor.Log.Warn("device unplugged", "task", t.id, "device", grant.ID, "replug_wait", grant.ReplugWait)
				away[grant.ID] = time.AfterFunc(grant.ReplugWait, func() { t.stop(unplugged(grant), t.plan.grace) })
			case !grant.Away && timer != nil:
				t.executor.Log.Info("device is back", "task", t.id, "device", grant.ID)
				timer.Stop()
				delete(away, grant.ID)
			}
		}
	}
}

// report shows as a problem that the task cannot use its devices. It runs on, since
// the denial may pass.
func (g guard) report(before, now error) {
	if fmt.Sprint(before) != fmt.Sprint(now) {
		g.task.executor.Registry.SetProblem("devices of task "+g.task.id, now)
	}
}

func devicesOf(grants []devicemgr.Grant) []cgroup.Device {
	var devices []cgroup.Device
	for _, grant := range grants {
		for _, n := range grant.Nodes {
			devices = append(devices, cgroup.Device{
				Name: path.Join(grant.ID, n.Name), HostPath: n.Path, Block: n.Block, Major: n.Major, Minor: n.Minor,
			})
		}
	}
	return devices
}
