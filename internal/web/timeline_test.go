package web

import (
	"fmt"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/history"
)

func TestATimelineAddsUp(t *testing.T) {
	start := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	at := func(hour int) time.Time { return start.Add(time.Duration(hour) * time.Hour) }
	task := func(kind history.Kind, hour int, user string) history.Event {
		return history.Event{Kind: kind, Time: at(hour), Holder: api.Holder{Task: "of-" + user, User: user}}
	}
	events := []history.Event{
		{Kind: history.Left, Time: at(-9)}, {Kind: history.Arrived, Time: at(-8)},
		task(history.Started, -5, "early"), task(history.Started, 1, "sharer"), task(history.Ended, 2, "early"), task(history.Ended, 3, "sharer"),
		task(history.Started, 3, "crashed"), task(history.Ended, 3, "never-started"),
		{Kind: history.Left, Time: at(4)}, {Kind: history.Arrived, Time: at(5), State: api.Unhealthy}, {Kind: history.Changed, Time: at(7)},
		task(history.Started, 9, "holder"),
	}
	page := drawHistory(periodsIn(events, []api.Holder{{Task: "of-holder"}}), window{at(0), at(10)})
	got := fmt.Sprintln(page.Percent, page.Drops, page.Faults, page.Users)
	for _, lane := range page.Lanes {
		for _, m := range lane.Marks {
			got += fmt.Sprintln(lane.Label, m.X, m.Width)
		}
	}
	want := `40 1 1 [{early 2h0m0s} {sharer 2h0m0s} {holder 1h0m0s} {crashed 0s}]
In use 0.00% 20.00%
In use 10.00% 20.00%
In use 30.00% 0.50%
In use 90.00% 10.00%
Out of service 50.00% 20.00%
Missing 40.00% 10.00%
`
	if got != want {
		t.Errorf("got\n%s", got)
	}
}
