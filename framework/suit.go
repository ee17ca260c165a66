package framework

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
)

// want is a task that is being placed.
type want struct {
	Task
	// shape is the same for tasks that suit the same agents, resources aside.
	shape string
	// who has the role that is being tried.
	who api.Claimant
}

func (f *Fleet) want(t Task) want {
	return want{t, t.shape(), api.Claimant{
		User: cmp.Or(t.Spec.User, f.config.User, "nobody"), Project: t.Spec.Project, BestEffort: t.Spec.BestEffort, TimeLimit: t.Spec.TimeLimit,
	}}
}

func (w want) as(role string) want {
	w.who.Role = role
	return w
}

func (t Task) partition() string { return cmp.Or(t.Spec.Slurm, new(api.SlurmJob)).Partition }

func (t Task) takes(role string) bool { return t.Role == "" || t.Role == role }

// suitability is what an agent's attributes and devices mean for one shape. It
// is costly, and so is kept until the agent's view changes.
type suitability struct {
	// why, if set, is what is in the way.
	why      string
	distance distance
	// barred is true if the node takes no such task now, whatever is free.
	barred bool

	// open is the view as it is for the task, and devices what it would get.
	open    []api.Device
	devices []string
	// borrows is true if it would be someone's guest.
	borrows bool
	merit   []float64
	// once is nil until an earmark has needed it.
	once *onceIdle
}

// suitKey has no claimant where nothing is reserved.
type suitKey struct {
	shape string
	who   api.Claimant
}

func (f *Fleet) suit(a *agent, w want) *suitability {
	const mostKept = 1000
	devices, key := f.view(a), suitKey{shape: w.shape}
	if len(a.report.Reservations) > 0 {
		key.who = w.who
	}
	if s := a.suits[key]; s != nil {
		return s
	} else if len(a.suits) >= mostKept {
		clear(a.suits)
	}
	s := new(suitability)
	a.suits[key] = s
	if err := a.meets(w.Where, a.allAttributes()); err != nil {
		s.why, s.distance = err.Error(), excluded
	} else if w.Spec.Image != "" && !slices.Contains(a.report.Features, api.FeatureImages) {
		s.why, s.distance = "the executor is not set up to run images", lacking
	} else if picks, err := s.match(devices, a.report.Reservations, w); err == nil {
		s.devices, s.borrows = slices.Concat(picks...), s.borrows || a.lendsTo(w.Task)
		s.merit = append([]float64{map[bool]float64{true: -1}[s.borrows]}, merit(devices, w.Spec.Devices, picks)...)
	} else if s.why, s.distance = lacks(a.report.Devices, w.Spec.Devices), lacking; s.why == "" {
		s.why, s.distance = cmp.Or(a.earmarkInTheWay(w.Task), plain(err)), noDevice
	}
	why, d := f.slurmObstacle(a, w.Task)
	if err := api.Admit(a.report.Reservations, w.who); err != nil && w.Spec.Slurm == nil {
		why, d = err.Error(), noDevice
	}
	if s.barred = why != ""; s.barred && s.distance < lacking {
		s.why, s.distance = why, d
	}
	return s
}

// match sets open and borrows. Like the executor, it borrows only if it must.
func (s *suitability) match(devices []api.Device, reservations []api.Reservation, w want) ([][]string, error) {
	ordinary := w.who
	ordinary.BestEffort = false
	s.open = api.DevicesFor(devices, reservations, ordinary)
	picks, err := api.Match(s.open, w.Spec.Devices)
	if s.borrows = api.Admit(reservations, ordinary) != nil; err != nil && w.who.BestEffort && len(reservations) > 0 {
		s.open, s.borrows = api.DevicesFor(devices, reservations, w.who), true
		return api.Match(s.open, w.Spec.Devices)
	}
	return picks, err
}

// plain leaves out the words that every error of Match starts with.
func plain(err error) string { return strings.TrimPrefix(err.Error(), api.ErrUnavailable.Error()+": ") }

// lacks says why the devices would not do even if all were free, or "".
func lacks(devices []api.Device, requests []api.Request) string {
	for _, r := range requests {
		if !slices.ContainsFunc(devices, func(d api.Device) bool { return d.Class == r.Class }) {
			return "there is no device of class " + r.Class
		}
	}
	idle := slices.Clone(devices)
	for i := range idle {
		idle[i].State, idle[i].Holders = api.Free, nil
	}
	if _, err := api.Match(idle, requests); err != nil {
		return plain(err)
	}
	return ""
}

// merit is how many of the picks meet each preference, and then how few
// devices are free.
func merit(devices []api.Device, requests []api.Request, picks [][]string) (merit []float64) {
	for i, request := range requests {
		for _, preference := range request.Prefer {
			merit = append(merit, count(devices, func(d api.Device) bool { return slices.Contains(picks[i], d.ID) && preference.Check(d) == nil }))
		}
	}
	return append(merit, -count(devices, func(d api.Device) bool { return d.State == api.Free }))
}

func count(devices []api.Device, counts func(api.Device) bool) (n float64) {
	for _, d := range devices {
		if counts(d) {
			n++
		}
	}
	return n
}
