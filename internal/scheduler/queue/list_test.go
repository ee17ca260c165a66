package queue

import (
	"fmt"
	"net/url"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
)

// mixedQueue has job 1 finished, array 2 with 3 failed and 4 running, and 6 to 8 waiting.
func mixedQueue(c *cluster) {
	named := func(user, project, name string) jobs.Request {
		request := of(user, project, gpus(8, 0))
		request.Name = name
		return request
	}
	c.submit(named("alice", "", "build"))
	c.submitArray("1-3", named("alice", "", "sweep-a"))
	c.wantStarts(1)
	c.exit(1, "0")
	c.wantStarts(3)
	c.exit(3, "1")
	c.wantStarts(4)
	c.submit(named("alice", "p", "sweep-b"))
	c.submit(named("bob", "p", "sweep-c"))
	c.submit(named("bob", "", "build"))
	c.wantStarts()
}

func TestListsAreFilteredAndPaged(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		mixedQueue(c)
		for text, want := range map[string]string{
			"": "[1 2 3 4 6 7 8] 0", "ended=1": "[2 3 4 6 7 8] 0", "ended=0&user=alice": "[2 4 6] 0", "ended=1&name=build": "[1 8] 0",
			"project=p": "[6 7] 0", "name=sweep-*&fold=true": "[2 6 7] 0", "name=sweep": "[] 0", "state=waiting": "[2 6 7 8] 0",
			"array=2": "[3 4] 0", "array=2&state=failed,killed": "[3] 0", "array=1": "[] 0",
			"limit=3": "[1 2 3] 4", "limit=3&from=4": "[4 6 7] 8", "limit=3&from=5": "[6 7 8] 0",
			"limit=4&newest=true": "[8 7 6 4] 3", "limit=4&newest=true&from=3": "[3 2 1] 0",
		} {
			values, _ := url.ParseQuery(text)
			query, err := jobs.ParseQuery(values)
			must(t, err)
			listing := c.List(query, "alice")
			var ids []jobs.ID
			for job := range listing.Jobs {
				ids = append(ids, job.ID)
			}
			if got := fmt.Sprint(ids, listing.Next); got != want || (listing.Totals != nil) != (query.Limit > 0) {
				t.Errorf("%s: got %s with totals %v, want %s", text, got, listing.Totals, want)
			}
		}
	})
}

func TestAReaderThatStallsHoldsNoLock(t *testing.T) {
	inCluster(t, 1, func(t *testing.T, c *cluster) {
		mixedQueue(c)
		for range c.List(jobs.Query{}, "alice").Jobs {
			if !c.mu.TryLock() {
				t.Fatal("the queue is locked")
			}
			c.mu.Unlock()
		}
	})
}

func TestKillingByFilterSparesOtherUsers(t *testing.T) {
	for _, test := range []struct {
		filter jobs.Filter
		caller string
		want   string
	}{
		{jobs.Filter{Name: "sweep-*"}, "alice", "3 <nil> [2 4 6]"},
		{jobs.Filter{States: []jobs.State{jobs.Running}}, "alice", "1 <nil> [4]"},
		{jobs.Filter{Project: "p"}, "bob", "1 <nil> [7]"},
		{jobs.Filter{Project: "p"}, "admin", "0 <nil> []"},
		{jobs.Filter{User: "bob"}, "admin", "2 <nil> [7 8]"},
		{jobs.Filter{Array: 2}, "admin", "2 <nil> [2 4]"},
		{jobs.Filter{User: "bob"}, "alice", `0 only an admin may kill the jobs of "bob" []`},
		{jobs.Filter{Array: 2}, "bob", "0 job 2 belongs to alice []"},
		{jobs.Filter{Array: 6}, "alice", "0 job 6 is not an array []"},
	} {
		inCluster(t, 1, func(t *testing.T, c *cluster) {
			mixedQueue(c)
			count, err := c.KillAll(test.filter, test.caller, test.caller == "admin")
			c.reopen()
			var doomed []jobs.ID
			for _, j := range c.table.liveList {
				if j.Kill != nil {
					doomed = append(doomed, j.ID)
				}
			}
			if got := fmt.Sprint(count, " ", err, " ", doomed); got != test.want {
				t.Errorf("%+v by %s: got %s, want %s", test.filter, test.caller, got, test.want)
			}
		})
	}
}
