package framework

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

const (
	// offerTimeout is how long after a REVIVE the want of an offer means that
	// nothing is free.
	offerTimeout = 300 * time.Millisecond
	// reviveEvery is the first pause between revivals once the borrowers are gone. Each
	// has the master allocate at once, and another framework may be first in line.
	reviveEvery = 200 * time.Millisecond
	// readyTimeout is how long a reclaim waits for what may have gone to another task.
	readyTimeout = 3 * time.Second
)

// preemptor has borrowers preempted for the tasks of owners. It chooses the node and
// sends the executor a demand. The host chooses the borrowers, and answers in its reports.
type preemptor struct {
	session *session
	tasks   *tracker
	placer  *placer
	// reclaims are by the task that waits.
	reclaims map[string]*reclaim
}

// reclaim is a waiting task's claim on what its owner has lent.
type reclaim struct {
	node *node
	role string
	// begun is when it asked for offers, to learn what is missing. revived is the
	// first REVIVE since.
	begun, revived time.Time
	// demand is nil until then.
	demand *api.Demand
	// overtaken is true once another task has been launched on the node.
	overtaken bool
	// seen is when its task was last placed, and ready since when nobody is in its way.
	seen, ready time.Time
	// These are when it last asked for a REVIVE, and sent the demand.
	revivedAgain, sent time.Time
}

// answer returns the host's, if a report has it.
func (c *reclaim) answer() (api.Reclaim, bool) {
	for _, answer := range c.node.report.Reclaims {
		if c.demand != nil && answer.ID == c.demand.ID {
			return answer, true
		}
	}
	return api.Reclaim{}, false
}

// isSpent reports whether a reclaim has done all that it will. While the host holds
// what was freed, Mesos may have offered that to a framework which is slow to decline.
// To ask for more would preempt for nothing.
func (c *reclaim) isSpent() bool {
	answer, _ := c.answer()
	held := answer.State == api.Ready && !c.overtaken
	return c.node.executor == nil || !c.ready.IsZero() && !held && time.Since(c.ready) >= readyTimeout
}

// reclaim has borrowers make way for a task that has to wait. It returns nil if
// that cannot help.
func (p *preemptor) reclaim(r request, obstacles []obstacle) *Wait {
	c := p.reclaims[r.ID]
	if c == nil || !slices.Contains(p.placer.nodes, c.node) || c.isSpent() || c.demand == nil && c.node.lacksMore(r.as(c.role)) {
		if c = newReclaim(r, obstacles); c == nil {
			return nil
		}
		p.reclaims[r.ID] = c
		p.session.reviveOffers()
	}
	now, n := time.Now(), c.node
	r = r.as(c.role)
	c.seen = now
	if c.revived.IsZero() && !p.session.revivedAt.Before(c.begun) {
		c.revived = p.session.revivedAt
	}
	_, offered := n.offers.spare[c.role]
	if c.demand == nil && !c.revived.IsZero() && (offered || now.Sub(c.revived) >= offerTimeout) {
		c.demand = new(n.demandFor(r, n.reclaimed))
		c.overtaken = false
	}
	devices, _ := n.matchWithout(n.isBorrower, r) // the host says if there are none
	p.placer.setAside(n, devices, r)
	for name, amount := range r.Need.Amounts {
		n.reclaimed[name] += amount
	}

	why := "borrowers are being asked to make way"
	switch answer, _ := c.answer(); answer.State {
	case api.Evicting:
		why = "borrowers are making way, by " + answer.By.Local().Format(time.TimeOnly)
	case api.Refused:
		why = "it cannot reclaim: " + answer.Reason
		c.ready = cmp.Or(c.ready, now)
	case api.Ready:
		why = "the borrowers have gone, and Mesos is about to offer it"
		c.ready = cmp.Or(c.ready, now)
		if now.Sub(c.revivedAgain) >= max(reviveEvery, now.Sub(c.ready)/4) {
			c.revivedAgain = now
			p.session.reviveOffers()
		}
	}
	return &Wait{Reason: "on " + n.name() + ", " + why, Reclaiming: true}
}

// newReclaim chooses the node where fewest have to go, or returns nil.
func newReclaim(r request, obstacles []obstacle) (best *reclaim) {
	if r.Spec.BestEffort || r.Spec.Slurm != nil || slices.ContainsFunc(obstacles, func(o obstacle) bool { return o.distance == declined }) {
		return nil
	}
	var fewest int
	for _, o := range obstacles {
		n := o.node
		if len(n.report.Borrowers) == 0 || o.distance > noDevice || n.match(r.as(o.role)).barred || n.lacksMore(r.as(o.role)) {
			continue
		}
		report := n.report
		report.Devices, report.Reclaims = n.view().devices, nil // the view has what earlier tasks wait for
		if victims, _ := report.Victims(n.demandFor(r.as(o.role), nil)); len(victims) > 0 && (best == nil || len(victims) < fewest) {
			best, fewest = &reclaim{node: n, role: o.role, begun: time.Now()}, len(victims)
		}
	}
	return best
}

// noteLaunch is for any launch, since it may take what reclaims have freed for other tasks.
func (p *preemptor) noteLaunch(n *node, task string) {
	if own := p.reclaims[task]; own == nil || own.node != n || own.demand == nil {
		for _, c := range p.reclaims {
			c.overtaken = c.overtaken || c.node == n
		}
	}
}

// flush sends the demands that are due. It calls off the reclaims of tasks that no
// longer wait, once: should that be lost, the hold runs out.
func (p *preemptor) flush() {
	now := time.Now()
	for task, c := range p.reclaims {
		launched := p.tasks.byID[task]
		if launched != nil || now.Sub(c.seen) > askEvery {
			delete(p.reclaims, task)
			if c.demand != nil && (launched == nil || launched.agent != c.node.id) {
				p.send(c.node, &api.Demand{ID: newID("r-").Value, Task: task})
			}
		} else if _, answered := c.answer(); c.demand != nil && !answered && now.Sub(c.sent) >= askEvery && c.ready.IsZero() {
			c.sent = now
			p.send(c.node, c.demand)
		}
	}
}

func (p *preemptor) send(n *node, demand *api.Demand) {
	if n.executor != nil {
		p.session.sendMessage(n.id, n.executor.id, api.Message{Type: api.MessageReclaim, Demand: demand})
	}
}

// lacksMore reports whether the task would still wait with no borrower, as for ports.
func (n *node) lacksMore(r request) bool {
	spare, known := n.offers.spare[r.who.Role]
	name, _ := r.Need.beyond(func(name string) float64 {
		if name == "cpus" || name == "mem" {
			return math.Inf(1)
		}
		return mesos.Total(spare, name)
	})
	return known && name != ""
}

// demandFor counts as spare what Mesos offers, less Slurm's and what earlier tasks wait
// for. The host knows of those that are reclaiming, and takes theirs off itself.
func (n *node) demandFor(r request, reclaimed map[string]float64) api.Demand {
	offered := n.offers.spare[r.who.Role]
	padded := n.paddedNeed(r, offered)
	split := func(name string) (need, spare float64) {
		if need = r.Need.Amounts[name]; need > 0 {
			spare = mesos.Total(offered, name) - (padded.Amounts[name] - need - reclaimed[name])
		}
		return need + max(-spare, 0), max(spare, 0)
	}
	demand := api.Demand{ID: newID("r-").Value, Owner: r.who, Task: r.ID, Devices: r.Spec.Devices}
	demand.CPUs, demand.SpareCPUs = split("cpus")
	demand.Mem, demand.SpareMem = split("mem")
	return demand
}

func (n *node) isBorrower(h api.Holder) bool {
	return slices.ContainsFunc(n.report.Borrowers, func(b api.Borrower) bool { return b.Holder.Task == h.Task && b.Holder.Framework == h.Framework })
}
