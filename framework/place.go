package framework

import (
	"cmp"
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// placer chooses an agent, an offer and devices for each task. It reads the
// cluster, and changes it only by launching.
type placer struct {
	cluster *cluster
	// revision is the cluster's, for which nodes and rankings hold.
	revision int
	// nodes has one for each wanted agent, in the same order.
	nodes    []*node
	rankings rankings

	// backfills counts this round's backfill reservations, and backfilled are the
	// nodes on which they, or reclaims, have set something aside.
	backfills  int
	backfilled []*node
}

// request is a task that is being placed.
type request struct {
	Task
	// shape is the same for tasks that match the same agents, resources aside.
	shape string
	// who has the role that is being tried.
	who api.Claimant
}

func newRequest(t Task, defaultUser string) request {
	return request{t, t.shape(), api.Claimant{
		User: cmp.Or(t.Spec.User, defaultUser), Project: t.Spec.Project, BestEffort: t.Spec.BestEffort, TimeLimit: t.Spec.TimeLimit,
	}}
}

func (r request) as(role string) request {
	r.who.Role = role
	return r
}

// choice is a way to launch a task now.
type choice struct {
	node        *node
	offer       *offer
	taken, rest []mesos.Resource
	devices     []string
}

// choose returns the best way to launch the task now. If the task has to wait, the
// choice has no node, and there is an obstacle for each. The caller must not change them.
func (p *placer) choose(r request) (choice, []obstacle) {
	p.refresh()
	ranking := p.rankings.findOrAdd(r)
	c := p.rankings.best(ranking, r)
	if c.node != nil && !c.node.match(r.as(c.offer.role)).borrows {
		return c, nil
	}
	obstacles := p.rankings.obstacles(ranking, r)
	// Rather than borrow, the task waits for an offer that a REVIVE will bring.
	if c.node != nil && slices.ContainsFunc(obstacles, func(o obstacle) bool { return o.distance == declined && !o.borrows }) {
		return choice{}, obstacles
	}
	return c, obstacles
}

// refresh drops the rankings if the cluster has changed, and keeps the node of each agent that is still there.
func (p *placer) refresh() {
	if p.revision == p.cluster.revision {
		return
	}
	p.revision = p.cluster.revision
	if !slices.EqualFunc(p.nodes, p.cluster.wanted, func(n *node, a *agent) bool { return n.agent == a }) {
		known := make(map[*agent]*node, len(p.nodes))
		for _, n := range p.nodes {
			known[n.agent] = n
		}
		p.nodes = make([]*node, len(p.cluster.wanted))
		for i, a := range p.cluster.wanted {
			if known[a] == nil {
				known[a] = &node{agent: a}
			}
			p.nodes[i] = known[a]
		}
	}
	p.rankings = newRankings(p.nodes)
}

// launch puts the task on the chosen offer, and counts its devices as taken.
func (p *placer) launch(r request, c choice) {
	r.Task = r.readableWith(c.node.report.Features)
	t := c.node.launch(c.offer, c.rest, r.preferring(c.devices).info(c.taken))
	t.devices = c.devices
	if !adoptsOnly(r.Spec) {
		t.submitting = r.partition()
	}
	c.node.holdForLaunch(c.node.view(), t)
	p.rankings.noteChange(c.node)
}

// setAside keeps devices, and the task's resources, from those placed later in the round.
func (p *placer) setAside(n *node, devices []string, r request) {
	if n.backfill == nil {
		n.backfill, n.reclaimed = map[string]float64{}, map[string]float64{}
		p.backfilled = append(p.backfilled, n)
	}
	for name, amount := range r.Need.Amounts {
		n.backfill[name] += amount
	}
	n.view().hold(devices, api.Holder{Task: r.ID}, backfillReason+r.ID)
	p.rankings.noteChange(n)
}

// endRound gives up all that was set aside, and keeps only the nodes.
func (p *placer) endRound() {
	for _, n := range p.backfilled {
		*n = node{agent: n.agent}
	}
	*p = placer{cluster: p.cluster, nodes: p.nodes}
}
