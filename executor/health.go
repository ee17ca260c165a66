package executor

import (
	"context"
	"errors"
	"maps"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/mesos"
)

// checkHealth carries out the task's health check, if it has one, and stops the
// task when that has failed too often.
func (t *task) checkHealth(ctx context.Context, group *cgroup.Group, dir string, env map[string]string) {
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
	err := check.schedule.Run(ctx, probe, func(failure error) {
		status := mesos.TaskStatus{State: mesos.TaskRunning, Reason: mesos.ReasonHealthCheckStatusUpdated, Healthy: new(failure == nil)}
		if failure != nil {
			status.Message = "its health check failed: " + failure.Error()
		}
		t.send(status)
	})
	if err != nil {
		t.stop(killed(api.CauseUnhealthy, err.Error()), t.plan.grace)
	}
}

// runProbe runs a command in the task's own confinement.
func runProbe(ctx context.Context, group *cgroup.Group, command cgroup.Command) error {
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
	if exit := exited(process.Status()); exit.state != mesos.TaskFinished {
		return errors.New(exit.message)
	}
	return nil
}
