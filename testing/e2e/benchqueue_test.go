//go:build bench

package e2e

import (
	"context"
	"fmt"
	"os/user"
	"path/filepath"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

func cardRequest(mem int) jobs.Request {
	return jobs.Request{Command: []string{"true"}, Devices: []api.Request{anyCard}, CPUs: 1, Mem: float64(mem), WaitTimeout: api.Duration(24 * time.Hour)}
}

// queueOf returns a scheduler whose one card is taken, and for which that many jobs wait. They
// are of ten users, and the first is the benchmark's own.
func queueOf(t *testing.T, count int, request func(i int) jobs.Request) *service {
	t.Helper()
	l := serialLab(t, fakemaster.Options{})
	l.addNode("only", map[string]float64{"*": 64}).plug(1)
	s := l.schedule("lab")
	s.reaches(s.submit("--device card", forever), jobs.Running)
	s.crash()

	me, err := user.Current()
	must(t, err)
	file, state, err := store.Open(filepath.Join(l.dir, "lab"), func(store.Record) {})
	must(t, err)
	records := make([]*store.Record, count)
	for i := range records {
		state.LastID++
		records[i] = &store.Record{Job: jobs.Job{ID: state.LastID, Request: request(i), State: jobs.Waiting, Submitted: time.Now()}, Size: 100}
		records[i].User = me.Username
		if i%10 != 0 {
			records[i].User = fmt.Sprint("user", i%10)
		}
	}
	must(t, file.Write(state, records, nil))
	must(t, file.Close())
	s.start()
	s.ready(1, 0)
	return s
}

// inTurn times a step on each scheduler in turn, so that the machine's load is the same for all.
func inTurn(schedulers []*service, rounds int, step func(s *service, round int)) map[*service]samples {
	times := map[*service]samples{}
	for round := range rounds {
		for _, s := range schedulers {
			began, own := time.Now(), times[s]
			step(s, round)
			own.addTime(time.Since(began))
			times[s] = own
		}
	}
	return times
}

func benchQueue(t *testing.T, table *results) {
	const waiting, rounds, page, span = 100_000, 200, 100, time.Minute
	ctx := context.Background()
	empty := queueOf(t, 0, nil)
	alike := queueOf(t, waiting, func(int) jobs.Request { return cardRequest(64) })
	different := queueOf(t, waiting, func(i int) jobs.Request { return cardRequest(i + 1) })
	wordy := queueOf(t, 100, func(i int) jobs.Request {
		request := cardRequest(i + 1)
		for n := range 9000 {
			request.Command = append(request.Command, fmt.Sprint("arg", n))
		}
		return request
	})
	names := map[*service]string{alike: "100,000 alike jobs wait", different: "100,000 different jobs wait", wordy: "100 jobs with 9,000 arguments wait"}

	time.Sleep(10 * time.Second)
	before := map[*service]time.Duration{}
	for _, s := range []*service{empty, alike, different, wordy} {
		before[s] = cpuTime(t, s.process.Process.Pid)
	}
	time.Sleep(span)
	idle := func(s *service) samples {
		return samples{100 * float64(cpuTime(t, s.process.Process.Pid)-before[s]) / float64(span)}
	}
	for _, s := range []*service{alike, different, wordy} {
		table.add(row{what: names[s] + ": share of a core", unit: "%", ours: idle(s), baseline: "an empty queue", theirs: idle(empty), most: 2})
	}

	all := []*service{empty, alike, different}
	compare := func(what, baseline string, step func(s *service, round int)) {
		times := inTurn(all, rounds, step)
		for _, s := range all[1:] {
			table.add(row{what: names[s] + ": " + what, unit: "ms", ours: times[s], baseline: baseline, theirs: times[empty], ratio: 3})
		}
	}
	compare("`hotbay jobs --limit 100`", "an empty queue", func(s *service, _ int) { output(t, s.hotbay("jobs", "--limit", fmt.Sprint(page)), 0) })

	// Each job is killed before the next comes, so that the empty queue stays so.
	submits, kills := map[*service]*samples{}, map[*service]*samples{}
	for _, s := range all {
		submits[s], kills[s] = new(samples), new(samples)
	}
	inTurn(all, rounds, func(s *service, round int) {
		began := time.Now()
		job, err := s.Submit(ctx, cardRequest(1000+round))
		must(t, err)
		submits[s].addTime(time.Since(began))
		began = time.Now()
		job, err = s.Kill(ctx, job.ID, jobs.KillRequest{})
		must(t, err)
		kills[s].addTime(time.Since(began))
		wantEqual(t, "the job", job.State, jobs.Killed)
	})
	for _, s := range all[1:] {
		table.add(row{what: names[s] + ": submit", unit: "ms", ours: *submits[s], baseline: "an empty queue", theirs: *submits[empty], ratio: 3})
		table.add(row{what: names[s] + ": kill", unit: "ms", ours: *kills[s], baseline: "an empty queue", theirs: *kills[empty], ratio: 3})
	}
	compare("a page of 100 from the API", "200 ended jobs", func(s *service, _ int) {
		list, err := s.Page(ctx, jobs.Query{Ended: jobs.AllEnded, Limit: page})
		must(t, err)
		wantEqual(t, "the page's jobs", len(list.Jobs), page)
	})
	table.add(row{what: names[different] + ": resident memory", unit: "MB", ours: samples{kilobytes(t, different.process.Process.Pid, "Rss") / 1000}})
}
