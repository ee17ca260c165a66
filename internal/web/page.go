package web

import (
	"cmp"
	"context"
	"fmt"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
)

// firstPaint is how long a page waits for its remote parts. A later one comes as an event.
const firstPaint = 400 * time.Millisecond

// visit is a request of a user who is logged in.
type visit struct {
	*http.Request
	logins.Identity
	scheduler Scheduler
	api       *jobs.Client
}

func (v visit) withContext(ctx context.Context) visit {
	v.Request = v.Clone(ctx)
	return v
}

func (v visit) cluster() (jobs.Cluster, error) { return v.scheduler.Cluster(v.Context(), v.User) }

func (v visit) param(name string) string { return strings.TrimSpace(v.URL.Query().Get(name)) }

// number reads a parameter of the query.
func (v visit) number(name string, fallback, least, most int) (int, error) {
	text := v.param(name)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, refuse(http.StatusBadRequest, "%s: %.40q is not a whole number from %d to %d", name, text, least, most)
	}
	return n, nil
}

// linkWith is this page's URL with other parameters, given as names and values. An empty value removes one.
func (v visit) linkWith(pairs ...string) string {
	query := v.URL.Query()
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return (&url.URL{Path: v.URL.Path, RawPath: v.URL.RawPath, RawQuery: query.Encode()}).String()
}

// view is a template with its data. With no template, it shows nothing.
type view struct {
	template, title string
	data            any
	// again is when to load a remote part anew, if that is sooner than usual.
	again time.Duration
}

// loader gives the view of one part, as it is now.
type loader func(visit) (view, error)

func stateless(load loader) func() loader { return func() loader { return load } }

// page is what one pattern of URLs shows.
type page struct {
	section string
	// main needs only the scheduler's memory, and is loaded again when that changes.
	main loader
	// remote parts ask a host, which may be slow, and have a slot of their name in the main part.
	// Their loaders may remember what they have read.
	remote map[string]func() loader
}

// frame is what surrounds a view.
type frame struct {
	logins.Identity
	Section, Title string
	Live           bool
	Main           template.HTML
}

func (s *Site) servePage(w http.ResponseWriter, v visit, p page) {
	if wantsEvents(v.Request) {
		s.serveEvents(w, v, p)
		return
	}
	f := frame{Identity: v.Identity, Section: p.section, Live: true}
	main, err := p.main(v)
	if err != nil {
		serveView(w, statusOf(err), f, errorView(err)) // live, since a host may come back
		return
	}
	html := render(main)
	for name, part := range loadRemote(v, p) {
		html = strings.Replace(html, string(slot(name, "")), string(slot(name, part)), 1)
	}
	f.Title, f.Main = main.title, template.HTML(html)
	writeFrame(w, http.StatusOK, f)
}

// loadRemote returns the HTML of the remote parts, by name.
func loadRemote(v visit, p page) map[string]string {
	ctx, cancel := context.WithTimeout(v.Context(), firstPaint)
	defer cancel()
	parts := map[string]string{}
	var mu sync.Mutex
	var loading sync.WaitGroup
	for name, newLoader := range p.remote {
		loading.Go(func() {
			part, err := loadInTime(v.withContext(ctx), newLoader())
			if ctx.Err() != nil {
				part = view{template: "loading"}
			} else if err != nil {
				part = noteView(err)
			}
			mu.Lock()
			defer mu.Unlock()
			parts[name] = render(part)
		})
	}
	loading.Wait()
	return parts
}

func serveView(w http.ResponseWriter, status int, f frame, main view) {
	f.Title, f.Main = main.title, template.HTML(render(main))
	writeFrame(w, status, f)
}

func writeFrame(w http.ResponseWriter, status int, f frame) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	fmt.Fprint(w, render(view{template: "frame", data: f}))
}

func (s *Site) serveError(w http.ResponseWriter, r *http.Request, who logins.Identity, err error) {
	if statusOf(err) == http.StatusInternalServerError && r.Context().Err() == nil {
		s.Log.Error("a request of the web page has failed", "request", r.Pattern, "error", err)
	}
	if wantsJSON(r) {
		writeOutcome(w, statusOf(err), outcome{Message: sentence(err.Error())})
		return
	}
	serveView(w, statusOf(err), frame{Identity: who}, errorView(err))
}

// errorView takes the place of a page, and noteView that of a remote part.
func errorView(err error) view {
	title := http.StatusText(statusOf(err))
	return view{template: "error", title: title, data: struct{ Title, Message string }{title, sentence(err.Error())}}
}

func noteView(err error) view { return view{template: "note", data: sentence(err.Error())} }

func refuse(status int, format string, args ...any) error {
	return &jobs.Refusal{Status: status, Message: fmt.Sprintf(format, args...)}
}

func statusOf(err error) int { return cmp.Or(jobs.StatusOf(err), http.StatusInternalServerError) }

// choice is one of a row of links, of which one is the current page.
type choice struct {
	Label, Link string
	Current     bool
	// Icon and Count are for a filter.
	Icon, Count string
}

// pager has the links to the pages before and after this one, where there are any.
type pager struct{ First, Previous, Next, Label string }

func numberedPager(v visit, number, items, perPage int) pager {
	last := max(1, (items+perPage-1)/perPage)
	p := pager{Label: fmt.Sprintf("Page %s of %s", count(number), count(last))}
	if number > 1 {
		p.Previous = v.linkWith("page", strconv.Itoa(min(number-1, last)))
	}
	if number < last {
		p.Next = v.linkWith("page", strconv.Itoa(number+1))
	}
	return p
}
