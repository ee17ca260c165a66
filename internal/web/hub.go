package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/internal/scheduler/logins"
)

const (
	// pollInterval is how often the hub looks for a change, while a page is open.
	pollInterval = 150 * time.Millisecond
	// refreshInterval is how often a part is loaded with no change, as for the time that a lease has left.
	refreshInterval = 10 * time.Second
	// remoteTimeout bounds one load.
	remoteTimeout = 30 * time.Second
	// restFactor is how many times as long as a main part has taken the next one waits. So all
	// the open pages together use at most a fifth of a core.
	restFactor = 4
	// maxTurn keeps a load that has to wait, as for a limit of its user's, from holding up other users.
	maxTurn = time.Second

	maxPagesEach, maxPages = 200, 2000
)

// hub keeps the parts of the open pages up to date. A user's pages that have the same URL share that work.
type hub struct {
	revision func() uint64
	// turn is held while a main part is loaded, and for the rest after that.
	turn turn
	// opening is for a main part's first load. Somebody waits for that, as after typing a search, so it has no rest.
	opening turn

	mu     sync.Mutex
	feeds  map[feedKey]*feed
	byUser map[string]*viewer
	pages  int
	// changed is closed and replaced when the revision differs.
	changed     chan struct{}
	stopPolling context.CancelFunc
}

// turn has a value while it is held. Those who wait for it get it in order.
type turn chan struct{}

func (t turn) take(ctx context.Context) (taken bool) {
	select {
	case t <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (t turn) release() { <-t }

// viewer is a user who has pages open.
type viewer struct {
	pages int
	// These come before the hub's, so that one user's many pages delay only each other.
	turn, opening turn
}

type feedKey struct {
	logins.Identity
	url, part string
}

// feed is one part of one page. The hub's lock guards it.
type feed struct {
	part     string
	stop     context.CancelFunc
	watchers map[*watcher]bool
	loaded   bool
	html     string
	// dueSince is when a load became due that has not been published yet, or zero.
	dueSince time.Time
}

// watcher is one open page. It keeps only the latest of each part, however slow its browser is.
type watcher struct {
	hub     *hub
	user    string
	keys    []feedKey
	pending map[string]string
	// wake has a value if something is pending.
	wake chan struct{}
}

func newHub(revision func() uint64) *hub {
	return &hub{
		revision: revision, turn: make(turn, 1), opening: make(turn, 1),
		feeds: map[feedKey]*feed{}, byUser: map[string]*viewer{}, changed: make(chan struct{}),
	}
}

// watch returns a watcher, which the caller must close.
func (h *hub) watch(v visit, p page) (*watcher, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	own := cmp.Or(h.byUser[v.User], &viewer{turn: make(turn, 1), opening: make(turn, 1)})
	if own.pages >= maxPagesEach || h.pages >= maxPages {
		return nil, refuse(http.StatusTooManyRequests, "too many pages are open: the limit is %d for each user, and %d in all", maxPagesEach, maxPages)
	}
	if h.pages == 0 {
		ctx, cancel := context.WithCancel(context.Background())
		h.stopPolling = cancel
		go h.poll(ctx)
	}
	h.pages++
	own.pages++
	h.byUser[v.User] = own
	w := &watcher{hub: h, user: v.User, pending: map[string]string{}, wake: make(chan struct{}, 1)}
	h.join(w, v, "main", func(v visit, f *feed) { h.followMain(v, f, own, p.main) })
	for name, newLoader := range p.remote {
		h.join(w, v, name, func(v visit, f *feed) { h.followRemote(v, f, newLoader()) })
	}
	return w, nil
}

// join starts the feed if it is the first. It needs the lock.
func (h *hub) join(w *watcher, v visit, part string, follow func(visit, *feed)) {
	key := feedKey{v.Identity, v.URL.RequestURI(), part}
	f := h.feeds[key]
	if f == nil {
		ctx, cancel := context.WithCancel(context.Background())
		f = &feed{part: part, stop: cancel, watchers: map[*watcher]bool{}}
		h.feeds[key] = f
		go follow(v.withContext(ctx), f)
	}
	f.watchers[w] = true
	w.keys = append(w.keys, key)
	if f.loaded {
		w.offer(part, f.html)
	}
}

func (h *hub) markDue(f *feed) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f.dueSince = time.Now()
}

func (h *hub) publish(f *feed, html string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	f.dueSince = time.Time{}
	if f.loaded && f.html == html {
		return
	}
	f.loaded, f.html = true, html
	for w := range f.watchers {
		w.offer(f.part, html)
	}
}

func (h *hub) poll(ctx context.Context) {
	for last := uint64(0); pause(ctx, pollInterval, nil); {
		if now := h.revision(); now != last {
			last = now
			h.announceChange()
		}
	}
}

func (h *hub) announceChange() {
	h.mu.Lock()
	defer h.mu.Unlock()
	close(h.changed)
	h.changed = make(chan struct{})
}

func (h *hub) nextChange() <-chan struct{} {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.changed
}

// followMain loads a main part at once, and then after each change, in turn with all the others.
func (h *hub) followMain(v visit, f *feed, own *viewer, load loader) {
	var changed <-chan struct{}
	update := func() {
		changed = h.nextChange()
		part, err := loadInTime(v, load)
		if err != nil {
			part = errorView(err)
		}
		h.publish(f, render(part))
	}
	ctx := v.Context()
	h.markDue(f)
	inTurn(ctx, own.opening, h.opening, 0, update)
	for pause(ctx, refreshInterval, changed) {
		h.markDue(f)
		inTurn(ctx, own.turn, h.turn, restFactor, update)
	}
}

// inTurn takes a user's turn and then everybody's, unless ctx ends. It returns after the work,
// but keeps both turns for rest times as long as that has taken.
func inTurn(ctx context.Context, own, shared turn, rest int, work func()) {
	if !own.take(ctx) {
		return
	}
	if !shared.take(ctx) {
		own.release()
		return
	}
	release := sync.OnceFunc(shared.release)
	overdue := time.AfterFunc(maxTurn, release)
	began := time.Now()
	work()
	time.AfterFunc(min(time.Duration(rest)*time.Since(began), maxTurn), func() {
		overdue.Stop()
		release()
		own.release()
	})
}

// followRemote takes no turn, so that a host that does not answer holds up no other page.
func (h *hub) followRemote(v visit, f *feed, load loader) {
	for {
		h.markDue(f)
		part, err := loadInTime(v, load)
		if err != nil {
			part = noteView(err)
			part.again = 3 * time.Second
		}
		h.publish(f, render(part))
		if !pause(v.Context(), cmp.Or(part.again, refreshInterval), nil) {
			return
		}
	}
}

// loadInTime runs outside the HTTP server's goroutines, where a panic would end the scheduler.
func loadInTime(v visit, load loader) (_ view, err error) {
	ctx, cancel := context.WithTimeout(v.Context(), remoteTimeout)
	defer cancel()
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("this page is at fault: %v", fault)
		}
	}()
	return load(v.withContext(ctx))
}

// pause waits for that long, or until early is closed. It reports whether ctx goes on.
func pause(ctx context.Context, d time.Duration, early <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-early:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// offer needs the hub's lock.
func (w *watcher) offer(part, html string) {
	w.pending[part] = html
	wake.Signal(w.wake)
}

// take returns the HTML of the parts that have changed since the last call.
func (w *watcher) take() map[string]string {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	parts := w.pending
	w.pending = map[string]string{}
	return parts
}

// lag is how long the slowest of the page's parts has been due.
func (w *watcher) lag() (longest time.Duration) {
	w.hub.mu.Lock()
	defer w.hub.mu.Unlock()
	for _, key := range w.keys {
		if since := w.hub.feeds[key].dueSince; !since.IsZero() {
			longest = max(longest, time.Since(since))
		}
	}
	return longest
}

func (w *watcher) close() {
	h := w.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, key := range w.keys {
		f := h.feeds[key]
		delete(f.watchers, w)
		if len(f.watchers) == 0 {
			f.stop()
			delete(h.feeds, key)
		}
	}
	h.pages--
	h.byUser[w.user].pages--
	if h.byUser[w.user].pages == 0 {
		delete(h.byUser, w.user)
	}
	if h.pages == 0 {
		h.stopPolling()
	}
}
