package fairshare

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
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

type line []*jobs.Job

func (l *line) Head() *jobs.Job {
	if len(*l) == 0 {
		return nil
	}
	return (*l)[0]
}

func linesOf(queue []*jobs.Job) []*line {
	slices.SortStableFunc(queue, func(a, b *jobs.Job) int { return b.Priority - a.Priority })
	lines := map[string]*line{}
	for _, job := range queue {
		owner := job.User + "/" + job.Project
		lines[owner] = cmp.Or(lines[owner], new(line))
		*lines[owner] = append(*lines[owner], job)
	}
	return slices.Collect(maps.Values(lines))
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
		for l := range Turns(c.before, linesOf(queueOf(c.queue)), policy) {
			got = append(got, fmt.Sprint(l.Head().ID))
			c.before.Add(l.Head())
			*l = (*l)[1:]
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

// candidates is a [Queue] in the order of age.
type candidates []*jobs.Job

func (c candidates) Users() []string { return []string{"a", "b"} }

func (c candidates) Oldest(user string) jobs.ID {
	for _, job := range c {
		if job.User == user && c.CouldRun(job.ID) {
			return job.ID
		}
	}
	return 0
}

func (c candidates) CouldRun(id jobs.ID) bool { return c[id-1].State == jobs.Waiting && !c[id-1].Unmet }

func TestEachUserGetsOnePromotionInAPeriod(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		p, queue := new(Promoter), candidates(queueOf("a a a b"))
		queue[0].Unmet = true
		expect := func(want ...jobs.ID) {
			t.Helper()
			if got := p.Promote(queue, time.Hour); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			time.Sleep(time.Hour)
		}
		expect()
		expect(2, 4)
		queue[0].Unmet = false
		expect(2, 4)
		queue[0].State, queue[1].State = jobs.Running, jobs.Running
		expect(4)
		expect(4, 3)
		p.Served("b", 4) // it is an array, and has more points
		expect(3)
		expect(3, 4)
	})
}

func TestASlurmJobPaysForEachGPU(t *testing.T) {
	for name, c := range map[string]struct {
		job  api.SlurmJob
		want float64
	}{
		"none":          {api.SlurmJob{CPUs: 2}, 2},
		"as GRES":       {api.SlurmJob{Nodes: 2, GRES: []string{"gpu:a100:4"}}, 2 + 8*8},
		"as an option":  {api.SlurmJob{Options: map[string]string{"gpus": "8"}}, 1 + 8*8},
		"not a device":  {api.SlurmJob{GRES: []string{"scratch:500000"}}, 1 + 8},
		"mostly memory": {api.SlurmJob{Nodes: 2, Mem: 40 << 10}, 20},
	} {
		if got := cost(&jobs.Job{Request: jobs.Request{Slurm: &c.job}}); got != c.want {
			t.Errorf("%s: got %g, want %g", name, got, c.want)
		}
	}
}
