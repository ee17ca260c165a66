package web

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
)

// watchIn opens a page until the test's end.
func watchIn(t *testing.T, h *hub, user, url string, load loader) *watcher {
	t.Helper()
	w, err := h.watch(visit{Request: httptest.NewRequest(http.MethodGet, url, nil), Identity: logins.Identity{User: user}}, page{main: load})
	must(t, err)
	t.Cleanup(w.close)
	return w
}

// busyHub has had 100 pages open for a while, in a lab that always changes. Each load takes 10 ms.
func busyHub(t *testing.T, loads *atomic.Uint64) (h *hub, pages []*watcher) {
	var revision atomic.Uint64
	h = newHub(func() uint64 { return revision.Add(1) })
	for i := range 100 {
		pages = append(pages, watchIn(t, h, fmt.Sprint("user", i%7), fmt.Sprint("/", i), func(v visit) (view, error) {
			loads.Add(1)
			pause(v.Context(), 10*time.Millisecond, nil)
			return view{}, nil
		}))
	}
	time.Sleep(10 * time.Second)
	return h, pages
}

func TestANewPageDoesNotWaitForTheOpenOnes(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		h, _ := busyHub(t, new(atomic.Uint64))
		search := watchIn(t, h, "user0", "/?q=bert", func(visit) (view, error) { return view{template: "note", data: "found"}, nil })
		time.Sleep(time.Millisecond)
		wantIn(t, search.take()["main"], "found")
	})
}

func TestAPageThatWaitsForItsTurnKnowsItsLag(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		_, pages := busyHub(t, new(atomic.Uint64))
		var lags []time.Duration
		for _, page := range pages {
			lags = append(lags, page.lag())
		}
		if slices.Min(lags) > time.Second || slices.Max(lags) < 4*time.Second || slices.Max(lags) > 6*time.Second {
			t.Errorf("a round takes 5 s, but the lags are from %s to %s", slices.Min(lags), slices.Max(lags))
		}
	})
}

func TestOpenPagesShareAFifthOfTheTime(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var loads atomic.Uint64
		busyHub(t, &loads)
		loads.Store(0)
		time.Sleep(time.Minute)
		if busy := time.Duration(loads.Load()) * 10 * time.Millisecond; busy < 11*time.Second || busy > 13*time.Second {
			t.Errorf("they have taken %s of a minute", busy)
		}
	})
}

func TestPagesThatHangOrPanicStopNoOtherUsers(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		h := newHub(func() uint64 { return 0 })
		for i := range maxPagesEach {
			watchIn(t, h, ann, fmt.Sprint("/", i), func(v visit) (view, error) {
				<-v.Context().Done()
				return view{}, nil
			})
		}
		time.Sleep(time.Millisecond)
		broken := watchIn(t, h, bob, "/broken", func(visit) (view, error) { panic("a bug") })
		sound := watchIn(t, h, bob, "/", func(visit) (view, error) { return view{template: "note", data: "all is well"}, nil })
		time.Sleep(maxTurn)
		wantIn(t, broken.take()["main"], "a bug")
		wantIn(t, sound.take()["main"], "all is well")
	})
}
