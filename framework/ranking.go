package framework

import (
	"cmp"
	"slices"

	"github.com/hotbay/hotbay/mesos"
)

// rankings spare tasks that are alike from each looking at every node. They last
// while nothing but Place is called, which changes one node at a time.
type rankings struct {
	nodes []*node
	// reserved is true if it matters on any node whose task it is, or how long it runs.
	reserved bool
	byKey    map[string]*ranking
	// changes lists the nodes as Place changes them.
	changes []nodeVersion
}

// ranking is what the nodes mean for one kind of task.
type ranking struct {
	// candidates has the best last. It may have some that are out of date, or do not fit.
	candidates []*candidate
	// obstacles is nil until one has had to wait, and then in the order of the nodes.
	obstacles []obstacle
	// These say how much of the list of changes each has taken in.
	candidatesAt, obstaclesAt int
}

// nodeVersion is a node as it was at some time.
type nodeVersion struct {
	node    *node
	version int
}

func (v nodeVersion) isCurrent() bool { return v.version == v.node.version }

// candidate is one of a node's offers, by its index. The highest score wins.
type candidate struct {
	nodeVersion
	offer int
	score []float64
}

// better prefers the first node and offer among those of equal score.
func better(a, b *candidate) int {
	if order := slices.Compare(a.score, b.score); order != 0 {
		return order
	}
	return cmp.Or(byName(b.node.agent, a.node.agent), cmp.Compare(b.offer, a.offer))
}

func candidatesOn(n *node, r request) (list []*candidate) {
	if len(n.offers.inHand) == 0 || n.isPlainlyFull(r) || n.problem() != "" {
		return nil
	}
	for i, o := range n.offers.inHand {
		if m := n.match(r.as(o.role)); r.allowsRole(o.role) && m.why == "" {
			list = append(list, &candidate{nodeVersion{n, n.version}, i, append(slices.Clip(m.score), -mesos.Total(o.resources, "cpus"))})
		}
	}
	return list
}

func newRankings(nodes []*node) rankings {
	reserved := slices.ContainsFunc(nodes, func(n *node) bool { return n.tellsTasksApart() })
	return rankings{nodes: nodes, reserved: reserved, byKey: map[string]*ranking{}}
}

func (rs *rankings) noteChange(n *node) {
	n.version++
	rs.changes = append(rs.changes, nodeVersion{n, n.version})
}

func (rs *rankings) findOrAdd(r request) *ranking {
	const mostKept = 200
	if len(rs.byKey) >= mostKept {
		clear(rs.byKey)
	}
	key := r.anonymousKey(r.shape)
	if rs.reserved {
		key = r.Key()
	}
	if rs.byKey[key] == nil {
		k := &ranking{candidatesAt: len(rs.changes)}
		for _, n := range rs.nodes {
			k.candidates = append(k.candidates, candidatesOn(n, r)...)
		}
		slices.SortFunc(k.candidates, better)
		rs.byKey[key] = k
	}
	return rs.byKey[key]
}

// best has no node if no offer in hand will do.
func (rs *rankings) best(k *ranking, r request) choice {
	for _, change := range rs.changes[k.candidatesAt:] {
		if change.isCurrent() {
			for _, c := range candidatesOn(change.node, r) {
				i, _ := slices.BinarySearchFunc(k.candidates, c, better)
				k.candidates = slices.Insert(k.candidates, i, c)
			}
		}
	}
	k.candidatesAt = len(rs.changes)
	// One that does not fit now will not until its node changes.
	for ; len(k.candidates) > 0; k.candidates = k.candidates[:len(k.candidates)-1] {
		best := k.candidates[len(k.candidates)-1]
		n, o := best.node, best.node.offers.inHand[best.offer]
		if r := r.as(o.role); best.isCurrent() && n.hasRoom(o.resources, r) {
			if c, err := n.fit(o.resources, r); err == nil {
				c.node, c.offer = n, o
				return c
			}
		}
	}
	return choice{}
}

// obstacles has one for each node, which may be rough.
func (rs *rankings) obstacles(k *ranking, r request) []obstacle {
	if k.obstacles == nil {
		k.obstacles, k.obstaclesAt = make([]obstacle, len(rs.nodes)), len(rs.changes)
		for i, n := range rs.nodes {
			k.obstacles[i] = n.roughObstacle(r)
		}
	}
	for _, change := range rs.changes[k.obstaclesAt:] {
		if change.isCurrent() {
			i, _ := slices.BinarySearchFunc(rs.nodes, change.node, func(a, b *node) int { return byName(a.agent, b.agent) })
			k.obstacles[i] = change.node.roughObstacle(r)
		}
	}
	k.obstaclesAt = len(rs.changes)
	return k.obstacles
}
