package queue

import (
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
)

func service(request jobs.Request) jobs.Request {
	request.Service = true
	return request
}

func TestASweepDoesNotKeepALargeJobOverItsProjectsQuota(t *testing.T) {
	inCluster(t, 1, func(_ *testing.T, c *cluster) {
		c.setPolicy("{projects: {p: {quota: {devices: {gpu: 3}}}}}")
		sweep := c.submitArray("1-100", of("alice", "p", gpus(1, 0)))
		c.wantStarts(2, 3, 4)
		large := c.submit(of("bob", "p", gpus(2, 0)))
		c.exit(2, "0")
		c.wantStarts()
		c.wantJob(sweep, jobs.Running, "the rest of the limit of project p on class gpu is kept for job 102")
		c.exit(3, "0")
		c.wantStarts(large.ID)
	})
}

func TestNoQuotaIsKeptForAJobThatWouldNotRunWithIt(t *testing.T) {
	for name, stuck := range map[string]jobs.Request{
		"no agent has so many":        of("bob", "p", gpus(9, 0)),
		"a service has the rest":      of("bob", "p", jobs.Request{Devices: gpus(1, 0).Devices, CPUs: 20}),
		"its own user's quota is low": of("carol", "p", gpus(7, 0)),
	} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 3, func(_ *testing.T, c *cluster) {
				c.setPolicy("{projects: {p: {quota: {devices: {gpu: 12}, cpus: 20}}}, users: {carol: {quota: {cpus: 0.5}}}}")
				c.submit(of("alice", "p", service(gpus(3, 0))))
				c.submit(of("alice", "p", gpus(6, 0)))
				c.wantStarts(1, 2)
				c.submit(stuck)
				small := c.submit(of("alice", "p", gpus(1, 0)))
				c.wantStarts(small.ID)
			})
		})
	}
}

func TestABackfillDoesNotTakeTheQuotaOfTheJobThatRoomIsKeptFor(t *testing.T) {
	inCluster(t, 1, func(_ *testing.T, c *cluster) {
		c.setPolicy("{users: {alice: {quota: {devices: {gpu: 8}}}}}")
		bobs := c.submit(of("bob", "", gpus(4, time.Hour)))
		c.wantStarts(bobs.ID)
		large, short := c.submit(gpus(8, 0)), c.submit(gpus(1, time.Minute))
		c.submit(of("bob", "", gpus(3, 0)))
		c.wantStarts()
		c.wantJob(short, jobs.Waiting, "is kept for job 2")
		c.exit(bobs.ID, "0")
		c.wantStarts(large.ID)
	})
}

func TestNoRoomIsKeptBehindAService(t *testing.T) {
	inCluster(t, 2, func(_ *testing.T, c *cluster) {
		logger, other := c.submit(service(gpus(3, 0))), c.submit(gpus(7, 0))
		c.wantStarts(logger.ID, other.ID)
		large, small := c.submit(gpus(8, 0)), c.submit(gpus(5, 0))
		c.submit(gpus(1, 0))
		c.wantStarts(small.ID)
		c.exit(other.ID, "0")
		c.wantStarts(large.ID)
	})
}

func TestTwoEstimatesDoNotCountOnTheSameDevices(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		late, early := c.submit(gpus(4, 2*time.Hour)), c.submit(gpus(4, time.Hour))
		c.wantStarts(late.ID, early.ID)
		first, second := c.submit(gpus(4, 0)), c.submit(gpus(3, 0))
		c.wantStarts()
		for waiting, running := range map[*job]*job{first: early, second: late} {
			if got, want := c.view(waiting, "").EstimatedStart, running.Last().Started.Add(time.Duration(running.Time)); !got.Equal(want) {
				t.Errorf("job %d should start by %s, want %s", waiting.ID, got, want)
			}
		}
	})
}

func TestAJobWithNoPlaceInTheQueueIsAheadOfNone(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		c.setPolicy("{user_quota: {cpus: 4}}")
		c.submit(gpus(8, 0))
		c.wantStarts(1)
		greedy := gpus(1, 0)
		greedy.CPUs = 5
		for _, user := range []string{"bob", "alice"} {
			c.submit(of(user, "", gpus(9, 0)))
			c.submit(of(user, "", greedy))
		}
		last := c.submit(gpus(1, 0))
		c.wantStarts()
		if got := c.view(last, "").Position; got != 1 {
			t.Errorf("it is number %d", got)
		}
	})
}

func TestBorrowersMakeWayOnlyForAsManyJobsAsTheQuotaAllows(t *testing.T) {
	inCluster(t, 1, func(_ *testing.T, c *cluster) {
		c.setPolicy("{user_quota: {jobs: 2}}")
		for _, n := range c.nodes {
			n.report.Reservations = []api.Reservation{{ID: "mine", Node: true, Users: []string{"alice"}, Lend: true, Phase: api.Lent}}
			for i := range n.report.Devices {
				d := &n.report.Devices[i]
				d.State, d.Holders = api.Claimed, []api.Holder{{Framework: "theirs", Task: d.ID}}
				n.report.Borrowers = append(n.report.Borrowers, api.Borrower{ID: d.ID, Holder: d.Holders[0], Reservations: []string{"mine"}})
			}
			n.report.Full = true
			c.report(n, n.report.Devices)
		}
		first, second, third := c.submit(gpus(1, 0)), c.submit(gpus(1, 0)), c.submit(gpus(1, 0))
		c.wantStarts()
		c.wantJob(first, jobs.Waiting, "make way")
		c.wantJob(second, jobs.Waiting, "make way")
		c.wantJob(third, jobs.Waiting, "over quota")
	})
}
