// Package health carries out a Mesos health check, with Mesos' own defaults
// and rules.
package health

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/hotbay/hotbay/mesos"
)

// Probe checks once. It must return when ctx ends.
type Probe func(ctx context.Context) error

// Schedule says when to probe and when to give up.
type Schedule struct {
	delay, interval time.Duration
	// timeout is unbounded when zero.
	timeout time.Duration
	// grace is how long from the start failures are ignored, until a success.
	grace    time.Duration
	failures uint32
}

// shortestInterval keeps an interval of zero from spinning.
const shortestInterval = 50 * time.Millisecond

// NewSchedule reads the timing of a check.
func NewSchedule(check mesos.HealthCheck) (Schedule, error) {
	var err error
	seconds := func(field string, given *float64, fallback float64) time.Duration {
		if given == nil {
			given = &fallback
		}
		if *given < 0 {
			err = fmt.Errorf("%s: %v is negative", field, *given)
		}
		return time.Duration(min(*given, math.MaxInt32) * float64(time.Second))
	}
	s := Schedule{
		delay:    seconds("delay_seconds", check.DelaySeconds, 15),
		interval: max(seconds("interval_seconds", check.IntervalSeconds, 10), shortestInterval),
		timeout:  seconds("timeout_seconds", check.TimeoutSeconds, 20),
		grace:    seconds("grace_period_seconds", check.GracePeriodSeconds, 10),
		failures: 3,
	}
	if check.ConsecutiveFailures != nil {
		s.failures = *check.ConsecutiveFailures
	}
	return s, err
}

// Run probes until ctx ends, and then returns nil, or until too many probes in
// a row have failed. It calls changed only when the verdict changes: with nil
// for healthy.
func (s Schedule) Run(ctx context.Context, probe Probe, changed func(error)) error {
	graceEnds := time.Now().Add(s.grace)
	var passed bool
	var failures uint32
	for pause := s.delay; ; pause = s.interval {
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
		err := s.probeOnce(ctx, probe)
		select {
		case <-ctx.Done():
			return nil
		default:
		}
		switch {
		case err == nil:
			if !passed || failures > 0 {
				changed(nil)
			}
			passed, failures = true, 0
		case passed || !time.Now().Before(graceEnds):
			if failures++; failures == 1 {
				changed(err)
			}
			if failures >= s.failures {
				return fmt.Errorf("its health check failed (%d in a row): %w", failures, err)
			}
		}
	}
}

func (s Schedule) probeOnce(ctx context.Context, probe Probe) error {
	if s.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.timeout, fmt.Errorf("no result within %s", s.timeout))
		defer cancel()
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	err := probe(ctx)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
