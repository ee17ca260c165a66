package framework

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
)

// want is a task that is being placed.
type want struct {
	Task
	// shape is the same for tasks that suit the same agents, resources aside.
	shape string
}

func (t Task) shape() string {
	devices, _ := json.Marshal(t.Spec.Devices) // plain data always encodes
	return fmt.Sprintf("%s %q %s", devices, t.Where, t.partition())
}

func (t Task) partition() string { return cmp.Or(t.Spec.Slurm, new(api.SlurmJob)).Partition }

func (t Task) takes(role string) bool { return t.Role == "" || t.Role == role }

// suitability is what an agent's attributes and devices mean for one shape. It
// is costly, and so is kept until the agent's view changes.
type suitability struct {
	// why, if set, is what is in the way.
	why      string
	distance distance

	devices []string
	merit   []float64
	// once is nil until an earmark has needed it.
	once *onceIdle
}

func (f *Fleet) suit(a *agent, w want) *suitability {
	const mostKept = 1000
	devices := f.view(a)
	if s := a.suits[w.shape]; s != nil {
		return s
	} else if len(a.suits) >= mostKept {
		clear(a.suits)
	}
	s := new(suitability)
	a.suits[w.shape] = s
	if err := a.meets(w.Where, a.allAttributes()); err != nil {
		s.why, s.distance = err.Error(), excluded
	} else if picks, err := api.Match(devices, w.Spec.Devices); err == nil {
		s.devices, s.merit = slices.Concat(picks...), merit(devices, w.Spec.Devices, picks)
	} else if s.why, s.distance = lacks(a.report.Devices, w.Spec.Devices), lacking; s.why == "" {
		s.why, s.distance = cmp.Or(a.earmarkInTheWay(w.Task), plain(err)), noDevice
	}
	if why, d := f.slurmObstacle(a, w.Task); why != "" && s.distance < lacking {
		s.why, s.distance = why, d
	}
	return s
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
