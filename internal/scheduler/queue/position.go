package queue

import "sort"

// position is a job's place in the order in which the jobs would be tried now, from 1, or else 0.
func (p *placer) position(j *job) int {
	if j.kind == nil || !j.kind.couldRun() || j.kind.line.rank == 0 {
		return 0
	}
	own := j.kind.line
	ahead := own.placesBefore(j.turn)
	for _, l := range p.ranked[:own.rank-1] {
		ahead += l.places()
	}
	promoted := 0
	for _, other := range p.promoted {
		if other == j {
			return promoted + 1
		}
		if other.kind == nil || !other.kind.couldRun() {
			continue
		}
		promoted++
		if l := other.kind.line; l.rank > own.rank || l == own && byTurn(other, j) > 0 {
			ahead++
		}
	}
	return ahead + 1
}

// blocked is the jobs of a line that have no place in the queue, and so are ahead of none.
type blocked struct {
	unmet sorted[*job]
	// overQuota has kinds, since a whole kind changes whenever a job ends. Only those that
	// the last pass has reached are over quota, so they are few.
	overQuota map[*kind]bool
}

// note comes before a kind gets that verdict.
func (b *blocked) note(k *kind, v verdict) {
	if !v.overQuota || len(k.jobs) == 0 {
		delete(b.overQuota, k)
	} else {
		b.overQuota[k] = true
	}
	if v.unmet == k.unmet {
		return
	}
	for _, j := range k.jobs {
		if v.unmet {
			b.unmet.insert(j, byTurn)
		} else {
			b.unmet.remove(j, byTurn)
		}
	}
}

// places counts the jobs of the line that have one.
func (l *line) places() int {
	n := len(l.jobs) - len(l.blocked.unmet)
	for k := range l.blocked.overQuota {
		n -= len(k.jobs)
	}
	return n
}

// placesBefore counts those of them that come before that turn.
func (l *line) placesBefore(t turn) int {
	before := func(list sorted[*job]) int {
		return sort.Search(len(list), func(i int) bool { return list[i].turn.compare(t) >= 0 })
	}
	n := before(l.jobs) - before(l.blocked.unmet)
	for k := range l.blocked.overQuota {
		n -= before(k.jobs)
	}
	return n
}
