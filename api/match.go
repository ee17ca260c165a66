package api

import (
	"errors"
	"fmt"
)

// ErrUnavailable means that the devices asked for are not all free now.
var ErrUnavailable = errors.New("devices unavailable")

// Match picks free devices for all the requests or for none, and returns the
// ids for each request. Requests that name ids are served first, so that a
// count never takes a device that another request needs. Counts take devices in
// the order given. Every error wraps [ErrUnavailable].
func Match(devices []Device, requests []Request) ([][]string, error) {
	present := byID(devices)
	taken := map[string]bool{}
	picks := make([][]string, len(requests))
	for i, r := range requests {
		for _, id := range r.IDs {
			switch d, ok := present[id]; {
			case !ok || d.Class != r.Class:
				return nil, fmt.Errorf("%w: no %s with the id %s is plugged in", ErrUnavailable, r.Class, id)
			case d.State != Free:
				return nil, fmt.Errorf("%w: %s", ErrUnavailable, d.whyNot())
			case taken[id]:
				return nil, fmt.Errorf("%w: %s is asked for twice", ErrUnavailable, id)
			}
			taken[id] = true
			picks[i] = append(picks[i], id)
		}
	}
	for i, r := range requests {
		var example string
		for _, d := range devices {
			switch {
			case len(picks[i]) == r.Size() || d.Class != r.Class || taken[d.ID]:
			case d.State == Free:
				taken[d.ID] = true
				picks[i] = append(picks[i], d.ID)
			case example == "":
				example = "; " + d.whyNot()
			}
		}
		if len(picks[i]) < r.Size() {
			return nil, fmt.Errorf("%w: %d of class %s wanted, %d free%s", ErrUnavailable, r.Size(), r.Class, len(picks[i]), example)
		}
	}
	return picks, nil
}

func (d Device) whyNot() string {
	return fmt.Sprintf("%s is %s (%s)", d.ID, d.State, d.Reason)
}
