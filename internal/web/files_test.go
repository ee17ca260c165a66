package web

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
)

// endedJob is an API that has only a job of ann's, which has finished.
type endedJob struct{}

func (endedJob) RoundTrip(*http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	_, err := w.WriteString(`{"id": 1, "revision": 5, "state": "finished", "user": "` + ann + `"}`)
	return w.Result(), err
}

func TestAnEndedJobsFilesAreListedUntilThatWorks(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		v := visit{Request: httptest.NewRequest(http.MethodGet, "/", nil), Identity: logins.Identity{User: ann}, api: jobs.NewInProcessClient(endedJob{})}
		v.SetPathValue("id", "1")
		lists := 0
		load := filesLoader(func(visit, jobs.Job) (view, error) {
			if lists++; lists == 1 {
				return view{}, errors.New("its host is away")
			}
			return view{template: "note", data: "listed"}, nil
		})
		for _, want := range []string{"host is away", "listed", "listed"} {
			part, err := load(v)
			must(t, err)
			wantIn(t, render(part), want)
			time.Sleep(listInterval)
		}
		if lists != 2 {
			t.Errorf("they were listed %d times", lists)
		}
	})
}
