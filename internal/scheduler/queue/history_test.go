package queue

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
)

// endJobs submits and kills that many jobs of one size, and returns the first.
func endJobs(t *testing.T, s *Queue, request jobs.Request, count, size int) (first jobs.ID) {
	t.Helper()
	first = s.table.LastID + 1
	for range count {
		id, err := s.Submit(request, size)
		must(t, err)
		must(t, s.Kill(id, store.Kill{By: request.User}, false))
		must(t, s.round(nil))
	}
	return first
}

func TestOneUsersJobsEraseNoOthers(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir(), "")
		keyed := jobs.Request{User: "alice", Key: "k"}
		alices := endJobs(t, s, keyed, 1, 100)
		time.Sleep(2 * minAge)
		bobs := endJobs(t, s, jobs.Request{User: "bob"}, 9, maxHistorySize/8)
		if s.table.all[bobs] == nil {
			t.Error("a job that has only just ended is forgotten")
		}
		time.Sleep(minAge)
		endJobs(t, s, jobs.Request{User: "bob"}, 1, maxHistorySize/8)
		if s.table.all[bobs+1] != nil || s.table.all[bobs+2] == nil {
			t.Errorf("of bob's ten jobs, %d are left, and not the last eight", len(s.table.history["bob"].ended))
		}
		if again, err := s.Submit(keyed, 100); err != nil || again != alices {
			t.Errorf("alice's key gives job %d, %v; want job %d", again, err, alices)
		}
	})
}

func TestHistoryThatIsTooYoungToForgetIsBoundedToo(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		s := open(t, t.TempDir(), "")
		keyed := jobs.Request{User: "bob", Key: "k"}
		first := endJobs(t, s, keyed, 1, 100)
		endJobs(t, s, jobs.Request{User: "bob"}, 8, maxRecentSize/8)
		if _, err := s.Submit(jobs.Request{User: "bob"}, 1); err == nil || !strings.Contains(err.Error(), "within the last hour") {
			t.Errorf("got %v", err)
		}
		if again, err := s.Submit(keyed, 100); err != nil || again != first {
			t.Errorf("a request that is sent again gives job %d, %v", again, err)
		}
		endJobs(t, s, jobs.Request{User: "alice"}, 1, 1)
		time.Sleep(minAge)
		endJobs(t, s, jobs.Request{User: "bob"}, 1, 1)
	})
}

func TestTheLatestJobsAreThoseOfAllUsers(t *testing.T) {
	s := open(t, t.TempDir(), "")
	for _, user := range strings.Fields("a b a b b a") {
		endJobs(t, s, jobs.Request{User: user}, 1, 1)
	}
	for user, want := range map[string]string{"": "[5 6]", "a": "[3 6]", "b": "[4 5]", "c": "[]"} {
		var got []jobs.ID
		for _, r := range s.table.history.latest(user, 2, func(*job) bool { return true }) {
			got = append(got, r.ID)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%q: got %v, want %s", user, got, want)
		}
	}
}
