package fairshare

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/jobs"
)

// queueOf reads jobs such as alice, alice/vision and alice/vision/PRIORITY.
func queueOf(text string) (queue []*jobs.Job) {
	for i, word := range strings.Fields(text) {
		r := &jobs.Job{ID: jobs.ID(i + 1), State: jobs.Waiting, Request: jobs.Request{CPUs: 1}}
		parts := strings.Split(word+"//0", "/")
		r.User, r.Project = parts[0], parts[1]
		_, _ = fmt.Sscan(parts[2], &r.Priority)
		queue = append(queue, r)
	}
	return queue
}

func TestWhoGoesFirst(t *testing.T) {
	for _, c := range []struct {
		why, policy, queue string
		before             Loads
		want               string
	}{
		{"users take turns", "", "a a a b b", Loads{}, "1 4 2 5 3"},
		{"past use counts", "", "a a b b b", Loads{{User: "a"}: 1.5}, "3 4 1 5 2"},
		{"weights count", "users: {a: {weight: 2}}", "a a a a b b", Loads{}, "1 5 2 3 6 4"},
		{"a large project gets no more than a small one", "", "a/p b/p c/p d/q d/q", Loads{}, "1 4 2 5 3"},
		{"unless it weighs more", "projects: {p: {weight: 3}}", "a/p b/p c/p d/q d/q", Loads{}, "1 4 2 3 5"},
		{"a project's priority beats any share", "projects: {q: {priority: 1}}", "a b/q b/q", Loads{{Project: "q"}: 99}, "2 3 1"},
		{"a job's priority beats only its user's", "", "b a//1 a//9 a//9 b", Loads{}, "3 1 4 5 2"},
	} {
		policy, err := config.ParsePolicy("policy", []byte(c.policy))
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for r := range c.before.InOrder(queueOf(c.queue), policy) {
			r.State, got = jobs.Starting, append(got, fmt.Sprint(r.ID))
			c.before.Add(r)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %s, want %s", c.why, got, c.want)
		}
	}
}

func TestUseFades(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		usage := Usage{}
		r := queueOf("a/p")[0]
		r.CPUs = 8
		usage.Charge(r, time.Hour, time.Hour)
		for _, want := range []float64{4, 2, 1} {
			if got := usage.Loads(time.Hour)[Account{Project: "p"}]; math.Abs(got-want) > 1e-9 {
				t.Errorf("got %g, want %g", got, want)
			}
			time.Sleep(time.Hour)
		}
	})
}

func TestEachUserGetsOnePromotionInAPeriod(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p, queue := new(Promoter), queueOf("a a a b")
		queue[0].Unmet = true
		expect := func(waiting []*jobs.Job, want ...*jobs.Job) {
			t.Helper()
			if got := p.Promote(waiting, time.Hour); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("got %v, want %v", got, want)
			}
			time.Sleep(time.Hour)
		}
		expect(queue)
		expect(queue, queue[1], queue[3])
		queue[0].Unmet = false
		expect(queue, queue[1], queue[3])
		queue[1].State = jobs.Running
		expect(queue[2:], queue[3])
		expect(queue[2:], queue[3], queue[2])
	})
}
