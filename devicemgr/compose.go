package devicemgr

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
)

const (
	// briefWait is how long a new device is held back for a plug-in that has
	// never shown an interest in its class.
	briefWait = 250 * time.Millisecond
	// firstWait stands in for that until the plug-in's first run has ended.
	firstWait = 2 * time.Second
)

// composition is the result of the chain, or of its first steps.
type composition struct {
	cards     []card
	resources map[string]api.Amount
	// attributes and env are the host's.
	attributes, env map[string]string
	problems        []api.Problem
}

// hostResources are what a Mesos agent finds by itself: it keeps back 1 GiB of
// memory, or half if there is less than 2.
func hostResources() map[string]api.Amount {
	var info unix.Sysinfo_t
	_ = unix.Sysinfo(&info)                                      // it fails only on a bad pointer
	mebibytes := uint64(info.Totalram) * uint64(info.Unit) >> 20 //nolint:unconvert // it has 32 bits on some machines
	return map[string]api.Amount{"cpus": {Value: float64(runtime.NumCPU())}, "mem": {Value: float64(mebibytes - min(1024, mebibytes/2))}}
}

// compose runs through the chain with each step's latest answer, and asks again
// those whose question has changed. trace may be nil. The caller holds the lock.
func (r *Registry) compose(trace func(step string, err error, sofar *composition)) composition {
	c := composition{resources: r.defaults, cards: make([]card, 0, len(r.report.Devices)+1)}
	if trace != nil {
		trace("host", nil, &c)
	}
	// The first question is not worth asking before the earlier steps have run.
	ripe := true
	for _, f := range r.chain {
		if f.source == nil && !f.step.Independent {
			if ripe || f.question != nil {
				f.ask(c.question(f.question))
			}
			r.applyEdits(&c, f)
		}
		r.addFindings(&c, f)
		if ripe = ripe && (f.tried || !r.before(f.created.Add(firstWait))); trace != nil {
			trace(f.name, f.scanErr, &c)
		}
	}
	for _, f := range r.retired {
		for _, retired := range r.appendCards(nil, f) {
			retired.dropped = true
			c.cards = append(c.cards, retired)
		}
	}
	c.trim(r.report.Devices)
	for i := range c.cards {
		c.cards[i].Shares = cmp.Or(c.cards[i].Shares, r.classes[c.cards[i].Class], 1)
	}
	return c
}

// trim leaves out the cards beyond the host's limit. Those that are listed stay,
// since their going would be an unplug, and so do all that share an id or none.
func (c *composition) trim(listed []api.Device) {
	found := len(c.cards)
	if found <= api.MaxDevices {
		return
	}
	wasListed, kept := make(map[string]bool, len(listed)), make(map[string]bool, api.MaxDevices)
	for _, d := range listed {
		wasListed[d.ID] = true
	}
	for _, card := range c.cards {
		if wasListed[card.ID] {
			kept[card.ID] = true
		}
	}
	for i := 0; i < found && len(kept) < api.MaxDevices; i++ {
		kept[c.cards[i].ID] = true
	}
	if c.cards = slices.DeleteFunc(c.cards, func(card card) bool { return !kept[card.ID] }); len(c.cards) < found {
		message := fmt.Sprintf("%d devices were found, and the limit is %d; the rest are left out", found, api.MaxDevices)
		c.problems = append(c.problems, api.Problem{Source: "host", Message: message})
	}
}

// before reports whether a time is still to come, and if so sees to it that the
// registry is updated then.
func (r *Registry) before(t time.Time) bool {
	now := time.Now()
	if now.Before(t) && (!now.Before(r.alarmAt) || t.Before(r.alarmAt)) {
		r.alarmAt = t
		r.alarm.Reset(t.Sub(now))
	}
	return now.Before(t)
}

func (r *Registry) appendCards(cards []card, f *feed) []card {
	first, doubt := len(cards), f.doubt()
	cards = f.appendCards(cards)
	r.naming().apply(cards[first:])
	for i := first; i < len(cards); i++ {
		cards[i].doubt = doubt
	}
	return cards
}

func (r *Registry) addFindings(c *composition, f *feed) {
	problem := func(message string) { c.problems = append(c.problems, api.Problem{Source: f.name, Message: message}) }
	if err := f.fault(); err != nil {
		problem(err.Error())
	}
	for _, message := range slices.Concat(f.findings.Problems, f.answer.result.Problems) {
		problem(message)
	}
	first := len(c.cards)
	c.cards = r.appendCards(c.cards, f)
	valid := slices.DeleteFunc(c.cards[first:], func(found card) bool {
		invalid := !api.ValidID(found.ID)
		if invalid {
			problem(fmt.Sprintf("%.80q cannot be a device id", found.ID))
		}
		return invalid
	})
	c.cards = c.cards[:first+len(valid)]
	before, after := f.answer.inventory, f.answer.result
	c.resources = rebaseTable(c.resources, before.Resources, after.Resources)
	c.attributes = rebaseTable(c.attributes, before.Attributes, after.Attributes)
	c.env = rebaseTable(c.env, before.Env, after.Env)
}

// applyEdits also holds back each card that the step has yet to see, since it
// may remove the card, or want it prepared.
func (r *Registry) applyEdits(c *composition, f *feed) {
	arrivals := map[[2]string]time.Time{}
	for _, i := range c.askable(f.question) {
		card := &c.cards[i]
		interested := f.interests[card.Class] || slices.Contains(f.step.Classes, card.Class)
		seen, key, wait := f.answer.has(*card), [2]string{card.ID, card.instance}, briefWait
		if f.answer.touches(card.ID) {
			f.edit(card)
			card.doubt = cmp.Or(card.doubt, f.doubt())
		}
		if seen {
			continue
		}
		if arrivals[key] = cmp.Or(f.arrivals[key], time.Now()); !f.tried {
			wait = firstWait
		}
		failing := f.tried && f.fault() != nil
		if soon := !failing && r.before(arrivals[key].Add(wait)); soon || interested {
			_, listed := slices.BinarySearchFunc(r.report.Devices, card.ID, func(d api.Device, id string) int { return cmp.Compare(d.ID, id) })
			card.waiting, card.quiet = true, soon && !listed
			card.doubt = cmp.Or(card.doubt, f.name+" has not seen it yet")
		}
	}
	f.arrivals = arrivals
}

// askable are the cards that the next step is shown, by index. They exclude
// those whose ids collide, which its answer could not tell apart. They also
// exclude those that wait for an earlier step, unless it was shown them last
// time: it might take their going for an unplug. last may be nil.
func (c *composition) askable(last *question) []int {
	byID := map[string][]int{}
	for i, card := range c.cards {
		if !card.dropped {
			byID[card.ID] = append(byID[card.ID], i)
		}
	}
	var indexes []int
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		if i := byID[id][0]; len(byID[id]) == 1 && (!c.cards[i].waiting || last.has(c.cards[i])) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (q *question) has(c card) bool {
	if q == nil {
		return false
	}
	instance, asked := q.instances[c.ID]
	return asked && instance == c.instance
}

func (c *composition) question(last *question) question {
	q := question{api.Inventory{Resources: c.resources, Attributes: c.attributes, Env: c.env}, map[string]string{}}
	for _, i := range c.askable(last) {
		q.inventory.Devices = append(q.inventory.Devices, c.cards[i].Item)
		q.instances[c.cards[i].ID] = c.cards[i].instance
	}
	q.inventory = q.inventory.Clone()
	return q
}

// ask leaves a failing plug-in to its back-off.
func (f *feed) ask(q question) {
	switch {
	case f.question == nil:
		close(f.asked)
	case reflect.DeepEqual(*f.question, q):
		return
	case !f.tried || f.scanErr == nil:
		f.hint()
	}
	f.question = &q
}

// Stage is the inventory after one step of the chain.
type Stage struct {
	// Step is "host", "class NAME" or "plug-in NAME".
	Step      string
	Inventory api.Inventory
	// Err is why the step is failing. Its last good answer then stands.
	Err error
}

// Trace returns the inventory as each step leaves it.
func (r *Registry) Trace() []Stage {
	r.mu.Lock()
	defer r.mu.Unlock()
	var stages []Stage
	r.compose(func(step string, err error, sofar *composition) {
		stages = append(stages, Stage{step, sofar.question(nil).inventory, err})
	})
	return stages
}
