package web

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/store"
)

// largeLab has 100,000 jobs that wait in the real queue, and 5,000 made-up agents with 8 devices and a reservation each.
func largeLab(b *testing.B) *fixture {
	b.Helper()
	dir := b.TempDir()
	file, state, err := store.Open(dir, func(store.Record) {})
	must(b, err)
	var records []*store.Record
	for state.LastID < 100_000 {
		state.LastID++
		request := jobs.Request{Name: fmt.Sprint("job-", state.LastID), User: fmt.Sprint("user", state.LastID%50), Command: []string{"true"}, CPUs: 1, Mem: 512}
		records = append(records, &store.Record{Job: jobs.Job{ID: state.LastID, Request: request, State: jobs.Waiting, Submitted: time.Now()}})
	}
	must(b, file.Write(state, records, nil))
	must(b, file.Close())

	agents := make([]jobs.Agent, 5000)
	for i := range agents {
		agents[i] = host(fmt.Sprint("node", i))
		agents[i].Reservations = []api.Reservation{{ID: "r", Class: "card", Users: []string{ann}, Phase: api.Kept}}
		for j := range 8 {
			d := card(fmt.Sprint("card-", i, "-", j), api.Claimed)
			d.Attributes = map[string]string{"model": "Example 100", "serial": d.ID, "vendor": "example"}
			d.Holders = []api.Holder{{Task: fmt.Sprint("job-", 8*i+j+1, ".1"), User: ann}}
			agents[i].Devices = append(agents[i].Devices, d)
		}
		agents[i].Devices[0] = card(fmt.Sprint("card-", i), api.Free)
	}
	f := fixtureIn(b, dir)
	f.setAgents(agents...)
	return f
}

func BenchmarkPagesOfALargeLab(b *testing.B) {
	visitor := largeLab(b).as(ann)
	for _, page := range [][2]string{
		{"lab", "/"}, {"search", "/?q=card-4999"}, {"device", "/devices/node4999/card-4999-1"}, {"jobs", "/jobs"},
		{"jobsearch", "/jobs?name=job-99999"}, {"job", "/jobs/99999"}, {"reservations", "/reservations"},
	} {
		b.Run(page[0], func(b *testing.B) {
			for b.Loop() {
				resp := visitor.send(page[1], nil)
				size, err := io.Copy(io.Discard, resp.Body)
				if resp.Body.Close(); err != nil || resp.StatusCode != http.StatusOK {
					b.Fatal(resp.Status, err)
				}
				b.ReportMetric(float64(size)/1024, "KiB/page")
			}
		})
	}
}

// BenchmarkOpenPagesOfALargeLab plugs a card in, and waits until each of 100 pages has it.
func BenchmarkOpenPagesOfALargeLab(b *testing.B) {
	f := largeLab(b)
	for _, urls := range []int{1, 100} {
		b.Run(fmt.Sprint("urls=", urls), func(b *testing.B) {
			var pages []openPage
			for i := range 100 {
				page := f.as(ann).open(fmt.Sprint("/?screen=", i%urls))
				defer page.Close()
				pages = append(pages, page)
			}
			plug := func(id string) {
				agents := slices.Clone(*f.agents.Load())
				agents[0].Devices = []api.Device{card(id, api.Free)}
				f.setAgents(agents...)
				var reading sync.WaitGroup
				for _, page := range pages {
					reading.Go(func() { page.until(">" + id + "<") })
				}
				reading.Wait()
			}
			plug("first")
			before := cpuTime(b)
			for i := 0; b.Loop(); i++ {
				plug(fmt.Sprint("plugged-", i))
			}
			b.ReportMetric(math.Round(100*(cpuTime(b)-before).Seconds()/b.Elapsed().Seconds()), "%core")
		})
	}
}

// cpuTime is the whole process's, so it includes the reading of the pages.
func cpuTime(b *testing.B) time.Duration {
	b.Helper()
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
