package web

import (
	"fmt"
	"net/http"
	"strings"
	"time"
)

const (
	// beatInterval lets a page tell a quiet lab from a lost connection.
	beatInterval = 3 * time.Second
	// stallTimeout is how long a browser may take nothing.
	stallTimeout = 30 * time.Second
)

// The events that static/hotbay.js knows.
const (
	// partEvent has a part's name on its first line, and then its HTML.
	partEvent = "part"
	// beatEvent has the release.
	beatEvent = "beat"
	// lagEvent says how late the page is, and is empty once that is less than a beat.
	lagEvent = "lag"
	// refusedEvent says why the page is not kept up to date.
	refusedEvent   = "refused"
	loggedOutEvent = "logged-out"
)

func wantsEvents(r *http.Request) bool { return r.Header.Get("Accept") == "text/event-stream" }

// events writes server-sent events. After a failure it writes no more.
type events struct {
	w   http.ResponseWriter
	err error
}

func startEvents(w http.ResponseWriter) *events {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")                      // for nginx
	_ = http.NewResponseController(w).SetReadDeadline(time.Time{}) // a closed connection fails in any case
	return &events{w: w}
}

func (e *events) send(name, data string) {
	if e.err != nil {
		return
	}
	controller := http.NewResponseController(e.w)
	_ = controller.SetWriteDeadline(time.Now().Add(stallTimeout))
	if _, e.err = fmt.Fprintf(e.w, "event: %s\ndata: %s\n\n", name, strings.ReplaceAll(data, "\n", "\ndata: ")); e.err == nil {
		e.err = controller.Flush()
	}
}

// serveEvents sends each part of the page, and then each that changes, for as long as the login holds.
func (s *Site) serveEvents(w http.ResponseWriter, v visit, p page) {
	stream := startEvents(w)
	watcher, err := s.hub.watch(v, p)
	if err != nil {
		stream.send(refusedEvent, sentence(err.Error()))
		return
	}
	defer watcher.close()
	beat := time.NewTicker(beatInterval)
	defer beat.Stop()
	stream.send(beatEvent, release())
	for shownLag := ""; stream.err == nil; {
		var parts map[string]string
		select {
		case <-v.Context().Done():
			return
		case <-beat.C:
			stream.send(beatEvent, release())
		case <-watcher.wake:
			parts = watcher.take()
		}
		if who, err := s.sessions.identify(v.Request); err != nil || who != v.Identity {
			return // the browser connects again, and learns who it is now
		}
		for name, html := range parts {
			stream.send(partEvent, name+"\n"+html)
		}
		if lag := lagText(watcher.lag()); lag != shownLag {
			shownLag = lag
			stream.send(lagEvent, lag)
		}
	}
}

func lagText(lag time.Duration) string {
	if lag < beatInterval {
		return ""
	}
	return span(lag) + " late"
}
