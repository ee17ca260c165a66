package web

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/history"
	"github.com/hotbay/hotbay/internal/jobs"
)

const (
	historyInterval = 3 * time.Second
	eventsShown     = 8
	usersShown      = 5
)

// window is the time that a drawing spans.
type window struct{ from, until time.Time }

// at is where a time is in the drawing.
func (w window) at(t time.Time) string {
	return percent(t.Sub(w.from).Seconds(), w.until.Sub(w.from).Seconds())
}

// clip returns the part of a period that is in the window, which is empty if it ends before it begins.
func (w window) clip(period window) window {
	if period.from.Before(w.from) {
		period.from = w.from
	}
	if period.until.IsZero() || period.until.After(w.until) {
		period.until = w.until
	}
	return period
}

func (w window) length() time.Duration { return w.until.Sub(w.from) }

// mark is a period in a drawing.
type mark struct{ X, Width, Icon, Title string }

// mark is wide enough to be seen, however short its period.
func (w window) mark(period window, icon, title string) mark {
	least := w.length() / 200
	period = w.clip(period)
	if latest := w.until.Add(-least); period.from.After(latest) {
		period.from = latest
	}
	return mark{w.at(period.from), percent(max(period.length(), least).Seconds(), w.length().Seconds()), icon, title}
}

// period is a time for which a task had a device, or for which that was in a state. It has no end while it lasts.
type period struct {
	window
	holder api.Holder
	state  api.State
	reason string
}

// periodsIn takes events from the oldest on. holders are those that the device has now.
func periodsIn(events []history.Event, holders []api.Holder) (periods []period) {
	held := map[[2]string]int{}
	out := -1
	for _, e := range events {
		task := [2]string{e.Holder.Framework, e.Holder.Task}
		switch e.Kind {
		case history.Started:
			held[task] = len(periods)
			periods = append(periods, period{window: window{from: e.Time}, holder: e.Holder, state: api.Claimed})
		case history.Ended:
			if i, open := held[task]; open {
				periods[i].until = e.Time
				delete(held, task)
			}
		case history.Arrived, history.Left, history.Changed:
			if out >= 0 {
				periods[out].until = e.Time
				out = -1
			}
			if state := stateAfter(e); state != "" {
				out = len(periods)
				periods = append(periods, period{window: window{from: e.Time}, state: state, reason: e.Reason})
			}
		}
	}
	for task, i := range held {
		if !slices.ContainsFunc(holders, func(h api.Holder) bool { return task == [2]string{h.Framework, h.Task} }) {
			periods[i].until = periods[i].from // its executor has died, at a time that nobody has noted
		}
	}
	return periods
}

// stateAfter is "" for a device that is in service.
func stateAfter(e history.Event) api.State {
	if e.Kind == history.Left {
		return api.Missing
	}
	return e.State
}

type historyView struct {
	Spans          []choice
	Lanes          []lane
	Ticks          []string
	Percent        int
	Drops, Faults  int
	Users          []userTime
	Events         []eventRow
	Command        []string
	OnlyLatestFrom time.Time
}

// lane has the periods of one group of states.
type lane struct {
	Label string
	Marks []mark
}

type userTime struct {
	User string
	Time time.Duration
}

type eventRow struct {
	Icon, Text, Detail string
	Time               time.Time
}

func loadHistory(v visit) (view, error) {
	a, d, err := v.deviceOrTrace()
	length, badLength := v.number("hours", 24, 1, 24*366)
	if err := cmp.Or(err, badLength); err != nil {
		return view{}, err
	}
	past, err := v.api.Host(a.ID).History(v.Context(), d.ID)
	if jobs.StatusOf(err) == http.StatusForbidden {
		return view{template: "note", data: "Only admins and the owners of " + a.Hostname + " can see its devices' history."}, nil
	} else if err != nil {
		return view{}, err
	}
	now := time.Now().Truncate(time.Minute).Add(time.Minute) // so that the drawing changes once a minute
	page := drawHistory(periodsIn(past.Events, d.Holders), window{now.Add(-time.Duration(length) * time.Hour), now})
	page.Command = []string{"hotbay devices", "--history " + shellWord(d.NameOrID()), "--agent " + shellWord(a.Hostname)}
	for _, n := range []int{1, 24, 7 * 24, 30 * 24} {
		page.Spans = append(page.Spans, choice{Label: span(time.Duration(n) * time.Hour), Link: v.linkWith("hours", strconv.Itoa(n)), Current: n == length})
	}
	for _, e := range slices.Backward(past.Events[max(0, len(past.Events)-eventsShown):]) {
		page.Events = append(page.Events, newEventRow(e))
	}
	if past.Omitted > 0 && len(past.Events) > 0 {
		page.OnlyLatestFrom = past.Events[0].Time
	}
	return view{template: "history", data: page, again: historyInterval}, nil
}

func drawHistory(periods []period, w window) historyView {
	page := historyView{Lanes: []lane{{Label: "In use"}, {Label: "Out of service"}, {Label: "Missing"}}}
	page.Ticks = []string{when(w.from), when(w.from.Add(w.length() / 2)), "now"}
	byUser := map[string]time.Duration{}
	var busy time.Duration
	busyUntil := w.from
	for _, p := range periods {
		shown := w.clip(p.window)
		if shown.length() < 0 {
			continue
		}
		g, lane := groupOf(p.state), &page.Lanes[1]
		switch {
		case g.key == "used":
			lane = &page.Lanes[0]
			byUser[cmp.Or(p.holder.User, string(p.state))] += shown.length()
			if more := (window{busyUntil, w.until}).clip(shown); more.length() > 0 { // a shared device counts once
				busy, busyUntil = busy+more.length(), more.until
			}
		case p.state == api.Missing:
			lane = &page.Lanes[2]
			page.Drops++
		case p.state == api.Unhealthy:
			page.Faults++
		}
		what := cmp.Or(strings.TrimSpace(p.holder.User+" "+p.holder.Task), p.reason, string(p.state))
		lane.Marks = append(lane.Marks, w.mark(p.window, g.iconFor(p.state), fmt.Sprintf("%s to %s: %s", when(p.from), cmp.Or(when(p.until), "now"), what)))
	}
	page.Percent = int(100 * busy.Seconds() / w.length().Seconds())
	users := slices.SortedFunc(maps.Keys(byUser), func(a, b string) int { return cmp.Or(cmp.Compare(byUser[b], byUser[a]), cmp.Compare(a, b)) })
	for _, user := range users[:min(len(users), usersShown)] {
		page.Users = append(page.Users, userTime{user, byUser[user]})
	}
	return page
}

func newEventRow(e history.Event) eventRow {
	row := eventRow{Icon: "free", Text: string(e.Kind), Detail: e.Reason, Time: e.Time}
	switch {
	case e.Kind == history.Started:
		row.Icon, row.Text, row.Detail = "claimed", "Taken by "+e.Holder.User, e.Holder.Task
	case e.Kind == history.Ended:
		row.Text, row.Detail = "Given back by "+e.Holder.User, strings.TrimSuffix(e.Holder.Task+": "+string(e.Cause), ": ")
	case e.Kind == history.Left:
		row.Icon, row.Text = "missing", "Dropped out"
	case e.State != "":
		row.Icon, row.Text = groupOf(e.State).iconFor(e.State), "Became "+string(e.State)
	case e.Kind == history.Arrived:
		row.Icon, row.Text = "plug", "Plugged in"
	case e.Kind == history.Changed:
		row.Text = "Back in service"
	}
	if e.Late {
		row.Text += ", at some time before"
	}
	return row
}
