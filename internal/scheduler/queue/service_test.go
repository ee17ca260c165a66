package queue

import (
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/mesos"
)

// pause returns how long it takes until something starts, in whole seconds.
func (c *cluster) pause() time.Duration {
	c.tb.Helper()
	since := time.Now()
	for len(c.start()) == 0 {
		if time.Since(since) > time.Hour {
			c.tb.Fatal("nothing has started")
		}
	}
	return time.Since(since).Truncate(time.Second)
}

func TestAServiceComesBackWithoutLimitAndKeepsFewAttempts(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		request := gpus(1, 0)
		request.Service = true
		service := c.submit(request)
		c.wantStarts(service.ID)
		const failures = maxServiceAttempts + 5
		for i := range failures {
			if i%2 == 0 {
				c.exit(service.ID, "1")
			} else {
				c.stop(service.ID, mesos.TaskFailed, api.CauseDeviceRemoved, mesos.Label{Key: api.UnpluggedLabel, Value: service.Last().Task})
			}
			if got, want := c.pause(), min(time.Second<<i, time.Minute); got != want {
				t.Fatalf("pause %d is %s, want %s", i+1, got, want)
			}
		}
		if len(service.Attempts) != maxServiceAttempts || service.LastNumber() != failures+1 {
			t.Errorf("it lists %d attempts of %d", len(service.Attempts), service.LastNumber())
		}
		if at, err := c.Placement(service.ID, 10, "alice"); err != nil || at.Task != "job-1.10" {
			t.Errorf("attempt 10 is %+v, %v", at, err)
		}
		if _, err := c.Placement(service.ID, 1, "alice"); err == nil {
			t.Error("attempt 1 is still there")
		}

		time.Sleep(time.Minute)
		c.exit(service.ID, "1")
		c.wantStarts()
		c.wantJob(service, jobs.Waiting, "it starts again after a pause of 1s; attempt 26 has ended as exited")
		c.pause()
		c.exit(service.ID, "0")
		c.wantStarts()
		c.wantJob(service, jobs.Finished, "")
	})
}

func TestAServiceThatCannotWorkOrHasReachedALimitEnds(t *testing.T) {
	for _, cause := range []api.Cause{api.CauseInvalidCommand, api.CauseTimeLimit, api.CauseOutputLimit} {
		inCluster(t, 1, func(t *testing.T, c *cluster) {
			service := c.submit(jobs.Request{Service: true})
			if launches := c.drive(service, func(string) mesos.TaskStatus { return afterRunning(mesos.TaskFailed, cause) }); len(launches) != 1 {
				t.Errorf("%s: %d launches", cause, len(launches))
			}
		})
	}
}

func TestAJobSaysThatItIsInItsGracePeriod(t *testing.T) {
	inCluster(t, 1, func(_ *testing.T, c *cluster) {
		for _, n := range c.nodes {
			n.report.Full, n.report.Features = true, []api.Feature{api.FeatureGrace}
			c.report(n, n.report.Devices)
		}
		request := gpus(1, 0)
		request.Grace = api.Duration(time.Minute)
		j := c.submit(request)
		c.wantStarts(j.ID)
		c.kill(j)
		c.wantJob(j, jobs.Running, "being killed, with a grace of 1m0s")
	})
}
