package health

import (
	"context"
	"errors"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/internal/runner"
)

// Check is a hook that runs a network probe, or else a command in the task's own confinement.
type Check struct {
	runner.NopHook
	Schedule Schedule
	Probe    Probe
	Command  runner.Program
}

// Running implements [runner.Hook].
func (c *Check) Running(e *runner.Execution) runner.Work {
	probe := c.Probe
	if probe == nil {
		probe = func(ctx context.Context) error { return runCommand(ctx, e.Group, e.CommandFor(c.Command)) }
	}
	return func(ctx context.Context) {
		updates := outbox{listener: e}
		err := c.Schedule.Run(ctx, func(ctx context.Context) error {
			updates.flush()
			return probe(ctx)
		}, updates.put)
		if err != nil {
			e.Stop(runner.Killed.For(api.CauseUnhealthy, err.Error()), e.Grace)
		}
	}
}

func runCommand(ctx context.Context, group runner.Group, command cgroup.Command) error {
	process, err := group.Start(ctx, command)
	if err != nil {
		return err
	}
	defer process.Kill()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-process.Done():
	}
	if exit := runner.Exited(process.Status()); exit.State != runner.Finished {
		return errors.New(exit.Message)
	}
	return nil
}

// outbox bounds the updates of a flapping check. While a few are unacknowledged,
// further results merge into one, which goes with the next probe.
type outbox struct {
	listener       runner.Listener
	unacknowledged []<-chan struct{}
	due            *runner.Update
}

// put takes nil for healthy.
func (o *outbox) put(failure error) {
	o.due = &runner.Update{State: runner.Running, Healthy: new(failure == nil)}
	if failure != nil {
		o.due.Message = "its health check failed: " + failure.Error()
	}
	o.flush()
}

func (o *outbox) flush() {
	const window = 4
	o.unacknowledged = slices.DeleteFunc(o.unacknowledged, wake.Take) // each is closed at its acknowledgement
	if o.due != nil && len(o.unacknowledged) < window {
		o.unacknowledged = append(o.unacknowledged, o.listener.Notify(*o.due))
		o.due = nil
	}
}
