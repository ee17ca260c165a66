package framework

import (
	"cmp"
	"slices"

	"github.com/hotbay/hotbay/mesos"
)

// rankings spare tasks that are alike from each looking at every agent. They last
// while nothing but Place is called, which changes one agent at a time.
type rankings struct {
	byKey map[string]*ranking
	// changed lists the agents as Place changes them. Each knows its last place in the list.
	changed []*agent
	// reserved is true if it matters on any agent whose task it is.
	reserved bool
}

// ranking is what the agents mean for one kind of task.
type ranking struct {
	// candidates has the best last. It may have some that are out of date, or do not fit.
	candidates []*candidate
	// obstacles is nil until one has had to wait, and then in the order of the agents.
	obstacles []obstacle
	// These say how much of the list of changes each has taken in.
	candidatesAt, obstaclesAt int
}

type candidate struct {
	agent *agent
	// offer is an index, and at is the length that the list of changes had.
	offer, at int
	merit     []float64
}

// better prefers the first agent and offer among those of equal merit.
func better(a, b *candidate) int {
	if order := slices.Compare(a.merit, b.merit); order != 0 {
		return order
	}
	return cmp.Or(byName(b.agent, a.agent), cmp.Compare(b.offer, a.offer))
}

func (f *Fleet) forgetRankings() {
	for _, a := range f.rankings.changed {
		a.changedAt = 0
	}
	f.rankings = rankings{}
}

// change must follow whatever Place does to an agent.
func (f *Fleet) change(a *agent) {
	f.rankings.changed = append(f.rankings.changed, a)
	a.changedAt = len(f.rankings.changed)
}

// changedSince returns each agent once, and moves at to the end of the list.
func (f *Fleet) changedSince(at *int) (agents []*agent) {
	for ; *at < len(f.rankings.changed); *at++ {
		if a := f.rankings.changed[*at]; a.changedAt == *at+1 && !a.unwanted {
			agents = append(agents, a)
		}
	}
	return agents
}

func (f *Fleet) ranking(w want) *ranking {
	const mostKept = 200
	all := &f.rankings
	if all.byKey == nil || len(all.byKey) >= mostKept {
		all.byKey = map[string]*ranking{}
		all.reserved = slices.ContainsFunc(f.wanted(), func(a *agent) bool { return len(a.report.Reservations) > 0 })
	}
	k := w.anonymousKey(w.shape)
	if all.reserved {
		k = w.Key()
	}
	if all.byKey[k] == nil {
		r := &ranking{candidatesAt: len(all.changed)}
		for _, a := range f.wanted() {
			r.candidates = append(r.candidates, f.candidates(a, w)...)
		}
		slices.SortFunc(r.candidates, better)
		all.byKey[k] = r
	}
	return all.byKey[k]
}

func (f *Fleet) candidates(a *agent, w want) (list []*candidate) {
	if len(a.offers) == 0 || f.problem(a) != "" {
		return nil
	}
	for i, o := range a.offers {
		if s := f.suit(a, w.as(o.role)); w.takes(o.role) && s.why == "" {
			list = append(list, &candidate{a, i, len(f.rankings.changed), append(slices.Clip(s.merit), -mesos.Total(o.resources, "cpus"))})
		}
	}
	return list
}

// choose has no agent if no offer in hand will do.
func (f *Fleet) choose(r *ranking, w want) choice {
	for _, a := range f.changedSince(&r.candidatesAt) {
		for _, c := range f.candidates(a, w) {
			i, _ := slices.BinarySearchFunc(r.candidates, c, better)
			r.candidates = slices.Insert(r.candidates, i, c)
		}
	}
	// One that does not fit now will not until its agent changes.
	for ; len(r.candidates) > 0; r.candidates = r.candidates[:len(r.candidates)-1] {
		best := r.candidates[len(r.candidates)-1]
		a, o := best.agent, best.agent.offers[best.offer]
		if w := w.as(o.role); best.at >= a.changedAt && a.lack(o.resources, a.padded(w, o.resources)) == "" {
			if c, err := f.fit(a, o.resources, w); err == nil {
				c.agent, c.offer, c.borrows = a, o, f.suit(a, w).borrows
				return c
			}
		}
	}
	return choice{}
}

// obstacles has one for each agent. The caller must not change them.
func (f *Fleet) obstacles(r *ranking, w want) []obstacle {
	changed := f.changedSince(&r.obstaclesAt)
	if r.obstacles == nil {
		r.obstacles, changed = make([]obstacle, len(f.wanted())), nil
		for i, a := range f.wanted() {
			r.obstacles[i] = f.obstacle(a, w)
		}
	}
	for _, a := range changed {
		i, _ := slices.BinarySearchFunc(f.wanted(), a, byName)
		r.obstacles[i] = f.obstacle(a, w)
	}
	return r.obstacles
}
