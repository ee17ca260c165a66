package executor

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/mesos"
)

// record stores a result where the framework finds it if the executor dies.
func (t *task) record(result ending, exit *int) {
	t.folder.Record(api.Result{Version: api.Version, State: string(result.state), Cause: result.cause, Message: result.message, Exit: exit})
}

// recordExit stores the result at the moment of the exit, ahead of the clean-up. It
// leaves out a SIGKILL, which may be that of the executor's whole container.
func (t *task) recordExit(result ending, status syscall.WaitStatus) {
	if status.Signal() != syscall.SIGKILL {
		t.record(result, new(exitCode(status)))
	}
}

// explainExit looks for what made a command exit by itself. A process notices
// that its card is gone before the kernel has told anyone else.
func (t *task) explainExit(ctx context.Context, exit ending, claim *devicemgr.Claim, group group) ending {
	if isClosed(group.OutOfMemory()) {
		return outOfMemory(t.plan.limits.Memory)
	}
	if len(t.devices) == 0 {
		return exit
	}
	failed := exit.state == mesos.TaskFailed
	if failed {
		const driverDelay = 50 * time.Millisecond
		time.Sleep(driverDelay)
	}
	claim.Rescan(ctx)
	grants, _ := claim.Sync(ctx, func([]devicemgr.Grant) error { return nil })
	for _, grant := range grants {
		if grant.Away && (failed || grant.ReplugWait == 0) {
			result := unplugged(devicemgr.Grant{ID: grant.ID})
			result.message += ", and " + exit.message
			return result
		}
	}
	return exit
}

// explainOutput says what became of output that was not kept. A command can print too
// much and exit before the executor has read it all.
func (t *task) explainOutput(result ending) ending {
	switch lost, tooMuch := t.folder.Outcome(); {
	case tooMuch != nil && result.cause == api.CauseExited:
		return tooMuchOutput(tooMuch)
	case tooMuch == nil && lost > 0:
		result.message += fmt.Sprintf("; %d bytes of its output could not be written to the agent's disk", lost)
	}
	return result
}
