package framework

import (
	"cmp"
	"slices"
	"time"
	"unique"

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

	// earmarks are this round's backfill reservations, by task, with their start times.
	earmarks map[string]time.Time
	// kept has the nodes on which those, or reclaims, have set something aside.
	kept []*keptRoom
	// deadlines are this round's, by task.
	deadlines map[string]time.Time
	// endless are the tasks that are not expected to end, as told in this round.
	endless map[string]bool
}

// request is a task that is being placed. It is copied for each node, and so is kept small.
type request struct {
	*Task
	// shape is the same for tasks that match the same agents, resources aside.
	shape string
	// anyone is its [matchKey] where nothing is reserved.
	anyone unique.Handle[matchKey]
	// who has the role that is being tried.
	who api.Claimant
}

func newRequest(t Task, defaultUser string) request {
	shape := t.shape()
	return request{&t, shape, unique.Make(matchKey{shape: shape}), api.Claimant{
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
// choice has no node, and there is an obstacle for each. The caller may only refine them.
func (p *placer) choose(r request) (choice, []obstacle) {
	p.refresh()
	ranking := p.rankings.findOrAdd(r)
	c := p.rankings.best(ranking, r)
	if c.node != nil && !c.node.match(r.as(c.offer.role)).borrows {
		return c, nil
	}
	obstacles := p.rankings.obstacles(ranking, r)
	if c.node == nil {
		return p.backfill(r, obstacles)
	}
	// Rather than borrow, the task waits for an offer that a REVIVE will bring.
	if slices.ContainsFunc(obstacles, func(o obstacle) bool { return o.distance == declined && !o.borrows }) {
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
	r.Task = new(r.readableWith(c.node.report.Features))
	t := c.node.launch(c.offer, c.rest, r.preferring(c.devices).info(c.taken))
	t.devices = c.devices
	t.timeLimit = time.Duration(r.Spec.TimeLimit)
	if !adoptsOnly(r.Spec) {
		t.submitting = r.partition()
	}
	c.node.holdForLaunch(c.node.view(), t)
	p.rankings.noteChange(c.node)
	if kept := p.keptOn(c.node); kept != nil {
		kept.bare = nil
	}
	if end, known := t.endsBy(); known && r.Spec.Slurm == nil {
		p.setDeadline(r.ID, end)
	}
}

// setAside keeps devices, and the task's resources, from those placed later in the round.
func (p *placer) setAside(n *node, devices []string, r request) {
	p.setAsideFrom(time.Time{}, n, devices, r)
}

// setAsideFrom is setAside for a task that cannot start before that time.
func (p *placer) setAsideFrom(start time.Time, n *node, devices []string, r request) {
	if kept := p.keptOn(n); kept == nil {
		n.backfill, n.reclaimed = map[string]float64{}, map[string]float64{}
		p.kept = append(p.kept, &keptRoom{node: n, neededAt: start})
	} else if start.Before(kept.neededAt) {
		kept.neededAt = start
	}
	for name, amount := range r.Need.Amounts {
		n.backfill[name] += amount
	}
	n.view().hold(devices, api.Holder{Task: r.ID}, backfillReason+r.ID)
	p.rankings.noteChange(n)
}

func (p *placer) keptOn(n *node) *keptRoom {
	if n.backfill == nil {
		return nil
	}
	return p.kept[slices.IndexFunc(p.kept, func(k *keptRoom) bool { return k.node == n })]
}

// endRound gives up all that was set aside, and keeps only the nodes.
func (p *placer) endRound() {
	for _, kept := range p.kept {
		*kept.node = node{agent: kept.node.agent}
	}
	*p = placer{cluster: p.cluster, nodes: p.nodes}
}
