package queue

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
)

func of(user, project string, request jobs.Request) jobs.Request {
	request.User, request.Project = user, project
	return request
}

func TestAJobOverQuotaSaysSoAndHoldsNoRoom(t *testing.T) {
	inCluster(t, 1, func(_ *testing.T, c *cluster) {
		c.setPolicy("{user_quota: {devices: {gpu: 3}}, users: {carol: {quota: {cpus: 1}}}, projects: {p: {quota: {jobs: 1}}}}")
		array := c.submitArray("1-4", gpus(1, 0))
		c.wantStarts(2, 3, 4)
		c.wantJob(array, jobs.Running, "over quota: the limit of user alice on class gpu is 3, with 3 in use and 1 wanted")
		bobs, daves := c.submit(of("bob", "p", gpus(3, 0))), c.submit(of("dave", "p", gpus(1, 0)))
		first, second := c.submit(of("carol", "", gpus(2, 0))), c.submit(of("carol", "", gpus(1, 0)))
		c.wantStarts(bobs.ID, first.ID)
		c.wantJob(daves, jobs.Waiting, "the limit of project p on running jobs is 1")
		c.wantJob(second, jobs.Waiting, "the limit of user carol on cpus is 1, with 1 in use")
		c.exit(bobs.ID, "0")
		c.wantStarts(daves.ID)
		c.setPolicy("")
		c.wantStarts(second.ID, 5)
	})
}

func TestAShortJobBackfillsOnlyWhereItCannotDelayTheJobThatRoomIsKeptFor(t *testing.T) {
	byCPUs := func(count int, limit time.Duration) jobs.Request {
		request := gpus(1, limit)
		request.CPUs = 7.9 * float64(count)
		return request
	}
	for name, wanting := range map[string]func(int, time.Duration) jobs.Request{"devices": gpus, "cpus": byCPUs} {
		t.Run(name, func(t *testing.T) {
			inCluster(t, 1, func(t *testing.T, c *cluster) {
				early, late := c.submit(wanting(2, time.Hour)), c.submit(wanting(2, 2*time.Hour))
				c.wantStarts(early.ID, late.ID)
				large := c.submit(wanting(6, 0))
				c.submit(wanting(1, 0))
				c.submit(wanting(1, time.Hour))
				short := c.submitArray("1-9", wanting(2, 30*time.Minute))
				c.wantStarts(short.ID+1, short.ID+2)
				if got, want := c.view(large, "").EstimatedStart, early.Last().Started.Add(time.Hour); !got.Equal(want) {
					t.Errorf("it should start by %s, want %s", got, want)
				}
				time.Sleep(30 * time.Minute)
				c.exit(short.ID+1, "0")
				c.exit(short.ID+2, "0")
				c.wantStarts()
				c.exit(early.ID, "0")
				c.wantStarts(large.ID)
			})
		})
	}
}

func TestNothingBackfillsBehindAJobWithNoTimeLimit(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		c.submit(gpus(1, 0))
		c.submit(gpus(1, time.Hour))
		c.wantStarts(1, 2)
		large, short := c.submit(gpus(8, 0)), c.submit(gpus(1, time.Second))
		c.wantStarts()
		if c.wantJob(short, jobs.Waiting, "earmarked"); !c.view(large, "").EstimatedStart.IsZero() {
			t.Errorf("got %s", c.view(large, "").EstimatedStart)
		}
	})
}

func TestRoomIsKeptWhereItIsFreeFirst(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		c.submit(gpus(5, 2*time.Hour))
		soon := c.submit(gpus(7, time.Hour))
		c.wantStarts(1, 2)
		large, long := c.submit(gpus(8, 0)), c.submit(gpus(3, 0))
		c.wantStarts(long.ID)
		if got, want := c.view(large, "").EstimatedStart, soon.Last().Started.Add(time.Hour); !got.Equal(want) {
			t.Errorf("it should start by %s, want %s", got, want)
		}
	})
}

func TestAWaitingJobHasItsPlaceInTheQueue(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		running := c.submit(gpus(8, 0))
		c.wantStarts(running.ID)
		urgent := gpus(2, 0)
		urgent.Priority = 5
		queue := []*job{c.submit(gpus(1, 0)), c.submit(urgent), c.submit(of("bob", "", gpus(1, 0))), c.submit(after("", running)), c.submit(gpus(9, 0))}
		want := func(want ...int) {
			t.Helper()
			c.wantStarts()
			var got []int
			for _, j := range queue {
				got = append(got, c.view(j, "").Position)
			}
			if !slices.Equal(got, want) {
				t.Errorf("the places are %v, want %v", got, want)
			}
		}
		want(3, 2, 1, 0, 0)
		time.Sleep(time.Hour) // each user's oldest is promoted
		want(1, 3, 2, 0, 0)
	})
}

// The allocations stand for the work, which a clock could not measure on a busy machine.
func TestARoundWithNoNewsCostsTheSameHoweverManyWait(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		c.submit(gpus(8, 0))
		c.wantStarts(1)
		idleRound := func() { must(t, c.round(nil)) }
		empty := testing.AllocsPerRun(10, idleRound)
		for i := range 3000 {
			j := new(job)
			j.Job = jobs.Job{ID: jobs.ID(i + 2), State: jobs.Waiting, Submitted: time.Now(), Request: of(fmt.Sprint("user", i%3), "", gpus(1, 0))}
			j.Command, j.CPUs, j.Mem, j.WaitTimeout = []string{"true"}, 1, float64(i+1), api.Duration(time.Hour)
			c.table.insert(j)
			c.table.LastID = j.ID
		}
		c.wantStarts()
		if full := testing.AllocsPerRun(10, idleRound); full > empty {
			t.Errorf("a round makes %g allocations, and %g with an empty queue", full, empty)
		}
		newcomer, last := c.submit(gpus(2, 0)), c.submit(of("user0", "", gpus(2, 0)))
		idleRound()
		c.wantJob(newcomer, jobs.Waiting, "on node0")
		c.wantJob(last, jobs.Waiting, behindReason)
	})
}

func TestAWaitingJobsSpecIsCheckedOnce(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		j := c.submit(gpus(9, 0))
		c.wantStarts()
		checked := j.task
		if c.wantStarts(); checked == nil || j.task != checked {
			t.Errorf("its task was %p, and is %p", checked, j.task)
		}
	})
}

func TestAReasonIsBounded(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		where, err := api.ParseConstraint("rack in (" + strings.Repeat("r1,", 1000) + "r2)")
		must(t, err)
		j := c.submit(jobs.Request{Where: []api.Constraint{where}})
		c.wantStarts()
		if got := c.wantJob(j, jobs.Waiting, "no agent could run it").Reason; len(got) > maxWaitReason {
			t.Errorf("the reason has %d bytes", len(got))
		}
	})
}

func TestALargeClusterTakesAnOfferAtOnceAndOtherNewsAfterALull(t *testing.T) {
	const agents = 600
	inCluster(t, agents, func(t *testing.T, c *cluster) {
		c.submitArray(fmt.Sprint("1-", agents), gpus(8, 0))
		c.start()
		for i := range maxDepth {
			c.submit(gpus(8, time.Duration(i+1)*time.Hour))
		}
		passesAfter := func(news func()) int {
			before := c.placer.passes
			news()
			c.settle()
			return c.placer.passes - before
		}
		report := func() { c.report(c.nodes[c.running[0].AgentID], nil) }
		passesAfter(c.allocate)
		if n := passesAfter(report); n != 0 {
			t.Errorf("a report in the lull has made %d passes", n)
		}
		time.Sleep(lull(maxDepth, agents))
		if n := passesAfter(report); n != 1 {
			t.Errorf("a report after the lull has made %d passes", n)
		}
		passesAfter(func() { c.finish(c.running[0]) })
		if passesAfter(c.allocate); c.launched != agents+1 {
			t.Errorf("an offer in the lull has launched %d jobs", c.launched-agents)
		}
	})
}

func TestAFullAgentThatCouldRunAJobIsNearerThanOneThatCouldNot(t *testing.T) {
	inCluster(t, 2, func(t *testing.T, c *cluster) {
		c.submitArray("1-2", gpus(8, 0))
		c.wantStarts(2, 3)
		for memory, reason := range map[string]string{"80GiB": "on node1, 1 of class gpu wanted, 0 free", "90GiB": "no agent could run it"} {
			where, err := api.ParseConstraint("memory>=" + memory)
			must(t, err)
			j := c.submit(jobs.Request{Devices: []api.Request{{Class: "gpu", Where: []api.Constraint{where}}}})
			c.wantStarts()
			c.wantJob(j, jobs.Waiting, reason)
		}
	})
}
