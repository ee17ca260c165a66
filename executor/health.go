package executor

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/mesos"
)

// checkHealth carries out the task's health check, if it has one, and stops the
// task when that has failed too often.
func (t *task) checkHealth(ctx context.Context, group group, dir string, env map[string]string) {
	check := t.plan.check
	if check == nil {
		return
	}
	probe := check.probe
	if probe == nil {
		env = maps.Clone(env)
		maps.Copy(env, t.plan.command.env)
		probe = func(ctx context.Context) error { return runProbe(ctx, group, check.command.in(dir, env)) }
	}
	// While a few updates await the agent, further verdicts merge into one that
	// goes with the next probe. So a flapping check cannot fill the outbox.
	const window = 4
	var unacknowledged []<-chan struct{}
	var due *mesos.TaskStatus
	flush := func() {
		unacknowledged = slices.DeleteFunc(unacknowledged, isClosed)
		if due != nil && len(unacknowledged) < window {
			unacknowledged, due = append(unacknowledged, t.send(*due)), nil
		}
	}
	err := check.schedule.Run(ctx, func(ctx context.Context) error {
		flush()
		return probe(ctx)
	}, func(failure error) {
		due = &mesos.TaskStatus{State: mesos.TaskRunning, Reason: mesos.ReasonHealthCheckStatusUpdated, Healthy: new(failure == nil)}
		if failure != nil {
			due.Message = "its health check failed: " + failure.Error()
		}
		flush()
	})
	if err != nil {
		t.stop(killed(api.CauseUnhealthy, err.Error()), t.plan.grace)
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// runProbe runs a command in the task's own confinement.
func runProbe(ctx context.Context, group group, command cgroup.Command) error {
	process, err := group.start(ctx, command)
	if err != nil {
		return err
	}
	defer process.Kill()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-process.Done():
	}
	if exit := exited(process.Status()); exit.state != mesos.TaskFinished {
		return errors.New(exit.message)
	}
	return nil
}
