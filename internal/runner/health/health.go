// Package health probes a running task, and stops it when that fails too often. The
// rules are those of a health check in Mesos.
package health

import (
	"context"
	"fmt"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/wake"
)

// Probe checks once. It must return when ctx ends.
type Probe func(ctx context.Context) error

// Schedule says when to probe and when to give up.
type Schedule struct {
	Delay, Interval time.Duration
	// Timeout is unbounded when zero.
	Timeout time.Duration
	// Grace is how long from the start failures are ignored, until a success.
	Grace time.Duration
	// Failures is how many in a row end the task.
	Failures uint32
}

// Run probes until ctx ends, and then returns nil, or until too many probes in
// a row have failed. It calls changed only when the result changes: with nil
// for healthy.
func (s Schedule) Run(ctx context.Context, probe Probe, changed func(error)) error {
	graceEnds := time.Now().Add(s.Grace)
	var passed bool
	var failures uint32
	for pause := s.Delay; ; pause = s.Interval {
		wake.Sleep(ctx, pause)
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
			passed = true
			failures = 0
		case passed || !time.Now().Before(graceEnds):
			failures++
			if failures == 1 {
				changed(err)
			}
			if failures >= s.Failures {
				return fmt.Errorf("its health check failed (%d in a row): %w", failures, err)
			}
		}
	}
}

func (s Schedule) probeOnce(ctx context.Context, probe Probe) error {
	if s.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.Timeout, fmt.Errorf("no result within %s", s.Timeout))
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
