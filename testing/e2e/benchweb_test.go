//go:build bench

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/testing/fakemaster"
)

// TestBenchWeb prints the web page's rows of docs/internals/speed.md.
func TestBenchWeb(t *testing.T) {
	n, s := serialLab(t, fakemaster.Options{}).oneNode("--web", "127.0.0.1:0")
	n.plug(1)
	s.ready(1, 1)
	open := s.pageOpener()
	var alone, watched, shown samples
	for range 3 { // in turn, so that other work on the machine slows both alike
		s.timeJobs(&alone)
		ctx, closePages := context.WithCancel(t.Context())
		for i := range 100 {
			page := open(ctx, fmt.Sprint([]string{"/", "/jobs"}[i%2], "?screen=", i))
			go func() { _, _ = io.Copy(io.Discard, page) }()
		}
		s.timeJobs(&watched)
		closePages()
	}
	lines := bufio.NewScanner(open(t.Context(), "/"))
	for serial := range byte(20) {
		began := time.Now()
		card := n.plug(2 + serial)
		for !strings.Contains(lines.Text(), ">"+card.ID+"<") {
			if !lines.Scan() {
				t.Fatal("the page's events have ended:", lines.Err())
			}
		}
		shown.addTime(time.Since(began))
	}
	var table results
	table.add(row{what: "Submit to running, with 100 open pages", unit: "ms", ours: watched, baseline: "no page", theirs: alone, ratio: 1.2})
	table.add(row{what: "Plug to the page's event", unit: "ms", ours: shown, most: 1000})
	fmt.Print(strings.Join(table, ""))
}

// pageOpener logs in, and returns a function that opens the events of a page.
func (s *service) pageOpener() func(ctx context.Context, path string) io.Reader {
	link, err := s.WebLink(s.t.Context())
	must(s.t, err)
	site, code, _ := strings.Cut(link.URL, "/login?code=")
	jar, _ := cookiejar.New(nil) // it does not fail
	send := func(ctx context.Context, method, path, body string, header http.Header) io.Reader {
		request, err := http.NewRequestWithContext(ctx, method, site+path, strings.NewReader(body))
		must(s.t, err)
		request.Header = header
		resp, err := (&http.Client{Jar: jar}).Do(request)
		must(s.t, err)
		s.t.Cleanup(func() { resp.Body.Close() })
		wantEqual(s.t, "the status of "+path, resp.StatusCode, http.StatusOK)
		return resp.Body
	}
	send(s.t.Context(), http.MethodPost, "/login", url.Values{"code": {code}}.Encode(), http.Header{"Origin": {site}, "Content-Type": {"application/x-www-form-urlencoded"}})
	return func(ctx context.Context, path string) io.Reader {
		return send(ctx, http.MethodGet, path, "", http.Header{"Accept": {"text/event-stream"}})
	}
}

// timeJobs runs jobs one after another, and measures from each submit to its start.
func (s *service) timeJobs(into *samples) {
	for range 40 {
		began := time.Now()
		job, err := s.Submit(s.t.Context(), jobs.Request{Command: []string{"sleep", "600"}, CPUs: 1, Mem: 64, Devices: []api.Request{{Class: "card"}}})
		for err == nil && job.State != jobs.Running && !job.State.Ended() {
			job, err = s.Next(s.t.Context(), job, time.Second)
		}
		must(s.t, err)
		into.addTime(time.Since(began))
		wantEqual(s.t, "its state", job.State, jobs.Running)
		s.kill(job)
	}
}
