package slurm

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/slurm/internal/load"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

func TestWhatTimeAPlaceholderAsksFor(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		in := func(d time.Duration, cpus int64) slurmcli.Reservation {
			return slurmcli.Reservation{Name: "r", Starts: time.Now().Add(d).Unix(), CPUs: cpus}
		}
		for want, c := range map[string]struct {
			task, max, configured time.Duration
			planned               []slurmcli.Reservation
		}{
			"[11]":        {task: 10 * time.Minute, configured: time.Minute, planned: []slurmcli.Reservation{in(time.Minute, 8)}},
			"[60]":        {task: time.Hour, max: time.Hour},
			"[121]":       {task: 2 * time.Hour, max: time.Hour},
			"[UNLIMITED]": {},
			"[90]":        {max: 90 * time.Minute, configured: 2 * time.Hour},
			"[30]":        {max: time.Hour, configured: 30 * time.Minute},
			"[179]":       {planned: []slurmcli.Reservation{in(3*time.Hour, 8)}},
			"[179 59]":    {planned: []slurmcli.Reservation{in(time.Hour, 2), in(3*time.Hour, 8)}},
			"[]":          {planned: []slurmcli.Reservation{in(time.Minute, 8)}},
		} {
			s := load.Snapshot{Node: slurmcli.Node{CPUs: 8}, Fence: slurmcli.Terms{MaxTime: c.max}, Planned: c.planned}
			times, err := timesFor(Need{Time: c.task, Grace: 3 * time.Second}, s, c.configured)
			var got []string
			for _, limit := range times {
				got = append(got, timeOption(limit))
			}
			if fmt.Sprint(got) != want || errors.Is(err, ErrBusy) != (want == "[]") {
				t.Errorf("%+v: got %s, %v; want %s", c, got, err, want)
			}
		}
	})
}

func TestWhatSlurmMayGrantLaterIsBusy(t *testing.T) {
	for words, want := range map[string]error{
		"Required node not available (down, drained or reserved)":                   ErrBusy,
		"Job can not start due to maintenance reservation.":                         ErrBusy,
		"Requested partition configuration not available now":                       ErrBusy,
		"QOSMaxJobsPerUserLimit Job violates accounting/QOS policy":                 ErrBusy,
		"QOSMaxWallDurationPerJobLimit Job violates accounting/QOS policy":          ErrRefused,
		"Requested time limit is invalid (missing or exceeds some limit)":           ErrRefused,
		"salloc: error: Invalid account or account/partition combination specified": nil,
	} {
		err := request{}.explain(errors.New(words))
		if errors.Is(err, ErrBusy) != errors.Is(want, ErrBusy) || errors.Is(err, ErrRefused) != errors.Is(want, ErrRefused) {
			t.Errorf("%s: got %v", words, err)
		}
	}
}

func TestEachTaskOnACoreGetsItsOwnGrace(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		c := newController(t)
		c.limit = time.Hour
		s, _ := c.open(nil)
		began := time.Now()
		holdFor := func(limit, grace time.Duration) *Hold {
			need := aNeed(0.25)
			need.Time, need.Grace = limit, grace
			h, err := s.Hold(t.Context(), need)
			must(t, err)
			return h
		}
		slow, quick, long := holdFor(0, 5*time.Minute), holdFor(0, time.Second), holdFor(time.Hour, 0)
		if kill := began.Add(time.Hour - expiryMargin); quick.Job() != slow.Job() || long.Job() == slow.Job() || !slow.Deadline().Equal(kill) {
			t.Errorf("got the jobs %s, %s and %s, and the deadline %s", slow.Job(), quick.Job(), long.Job(), slow.Deadline())
		}
		for _, step := range []struct {
			ctx   context.Context
			early time.Duration
		}{{slow.Ending(), 5 * time.Minute}, {quick.Ending(), time.Second}, {slow.Lost(), 0}} {
			if <-step.ctx.Done(); time.Since(began) != time.Hour-expiryMargin-step.early {
				t.Errorf("a grace of %s began after %s", step.early, time.Since(began))
			}
		}
	})
}

func TestAShortGraceTimeIsLeftMostlyToTheTask(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s, _ := newController(t).open(nil)
		h, began := hold(t, s, 1), time.Now()
		s.allocator.holds.update(h.placeholder, slurmcli.Job{ID: 1, State: slurmcli.Running, Ends: began.Unix() + 1, Preempted: began.Unix()})
		<-h.Ending().Done()
		notice := time.Since(began)
		if <-h.Lost().Done(); notice != 0 || time.Since(began).Milliseconds() != 666 {
			t.Errorf("it had notice after %s, and was lost after %s", notice, time.Since(began))
		}
	})
}
