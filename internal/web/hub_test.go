package web

import (
	"fmt"
	"net/http"
	"net/http/httptest"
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

func TestOpenPagesShareAFifthOfTheTime(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		var revision, loads atomic.Uint64
		h := newHub(func() uint64 { return revision.Add(1) })
		for i := range 100 {
			watchIn(t, h, fmt.Sprint("user", i%7), fmt.Sprint("/", i), func(v visit) (view, error) {
				loads.Add(1)
				pause(v.Context(), 10*time.Millisecond, nil)
				return view{}, nil
			})
		}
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
