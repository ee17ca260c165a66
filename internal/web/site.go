// Package web is the scheduler's live web page.
//
// A page is rendered on the server from the API's answers (lab.go, device.go, jobs.go, job.go,
// reservations.go and usage.go, each with a file in templates). It calls the API as the user who is
// logged in (login.go, session.go), and so do its forms (action.go). So this package grants no permission.
//
// A page has one or more parts (page.go). A browser that asks a page's own URL for server-sent
// events gets each part again whenever that changes (events.go), and static/hotbay.js puts it in place.
// All the pages that are open share a bounded amount of work (hub.go).
package web

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
)

// Scheduler is the API, for any user.
type Scheduler interface {
	// UserOfToken is "" unless that is the sum of a valid token.
	UserOfToken(sum jobs.Sum) string
	// Identify fails for a user whom the API refuses.
	Identify(ctx context.Context, user string) (logins.Identity, error)
	Client(user string) *jobs.Client
	// Cluster is [jobs.Client.Cluster], but cheaper. The answer must not be changed.
	Cluster(ctx context.Context, user string) (jobs.Cluster, error)
	// Revision differs after a job or an agent has changed.
	Revision() uint64
	// Guard and Admit count the page's connections and requests against the API's limits.
	Guard(*http.Server)
	Admit(ctx context.Context, user string) (release func(), _ error)
}

// Options are all required but Names.
type Options struct {
	Scheduler Scheduler
	// Logins has the page's URL.
	Logins *logins.Store
	// Names are more host names under which the page answers, besides that of its URL and localhost.
	Names []string
	Log   *slog.Logger
}

// Site is the handler of every page.
type Site struct {
	Options
	http.Handler
	sessions sessions
	hub      *hub
}

// New returns a site. It does no work until there is a request.
func New(opts Options) *Site {
	s := &Site{Options: opts, hub: newHub(opts.Scheduler.Revision)}
	s.sessions = sessions{scheduler: opts.Scheduler, logins: opts.Logins, log: opts.Log, cookie: cookieFor(opts.Logins.URL)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /static/{name}", serveStatic)
	mux.HandleFunc("GET /login", s.getLogin)
	mux.HandleFunc("POST /login", s.postLogin)
	mux.HandleFunc("POST /logout", s.postLogout)
	for pattern, p := range pages() {
		mux.Handle("GET "+pattern, s.loggedIn(func(w http.ResponseWriter, v visit) error {
			s.servePage(w, v, p)
			return nil
		}))
	}
	for pattern, act := range actions() {
		mux.Handle("POST "+pattern, s.loggedIn(act.serve))
	}
	mux.Handle("GET /jobs/{id}/file", s.loggedIn(downloadOf(sendFile)))
	mux.Handle("GET /jobs/{id}/output", s.loggedIn(downloadOf(sendOutput)))
	s.Handler = newGuard(opts.Logins.URL, opts.Names, mux)
	return s
}

func pages() map[string]page {
	return map[string]page{
		"/{$}":                      {section: "Lab", main: loadLab},
		"/devices/{agent}/{device}": {section: "Lab", main: loadDevice, remote: map[string]func() loader{"history": stateless(loadHistory), "figures": stateless(loadDeviceFigures)}},
		"/jobs":                     {section: "Jobs", main: loadJobs},
		"/jobs/{id}":                {section: "Jobs", main: loadJob, remote: map[string]func() loader{"output": newOutputLoader, "files": newFilesLoader, "figures": stateless(loadJobFigures)}},
		"/reservations":             {section: "Reservations", main: loadReservations},
		"/usage":                    {section: "Usage", main: loadUsage},
		"/":                         {main: func(visit) (view, error) { return view{}, refuse(http.StatusNotFound, "there is no such page") }},
	}
}

func actions() map[string]action {
	return map[string]action{
		"/devices/{agent}/{device}/lease":    lease,
		"/devices/{agent}/{device}/power":    power,
		"/devices/{agent}/{device}/cordon":   cordon,
		"/devices/{agent}/{device}/uncordon": uncordon,
		"/jobs/{id}/kill":                    kill,
		"/jobs/{id}/extend":                  extend,
		"/reservations":                      reserve,
		"/reservations/{agent}/{id}/cancel":  cancelReservation,
		"/reservations/{agent}/{id}/reclaim": reclaim,
	}
}

// Serve answers on the listener until ctx ends, and closes it.
func (s *Site) Serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler: s, BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug), MaxHeaderBytes: 32 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: time.Minute, IdleTimeout: time.Minute,
	}
	s.Scheduler.Guard(server)
	defer context.AfterFunc(ctx, func() { _ = server.Close() })() // Serve says what has gone wrong
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
