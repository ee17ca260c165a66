package framework

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// pollEvery is the least pause between two questions about the agents.
	pollEvery = 10 * time.Second
	// offerDelay is how long after it was due an offer counts as missing.
	offerDelay = 2 * time.Second
)

// activityPoll finds the agents that Mesos has deactivated. No event tells of that, so it
// asks the master, but only while offers that were due have not come.
type activityPoll struct {
	client  *scheduler.Client
	cluster *cluster
	asking  sync.WaitGroup
	askedAt time.Time
	// answer is nil unless a question is under way.
	answer chan []scheduler.AgentState
}

// step takes an answer that has come, or asks if that is due. It does not block.
func (p *activityPoll) step(ctx context.Context) {
	select {
	case states := <-p.answer:
		p.answer = nil
		p.take(states)
	default:
	}
	if p.answer != nil || time.Since(p.askedAt) < pollEvery || !slices.ContainsFunc(p.cluster.wanted, p.isInDoubt) {
		return
	}
	answer := make(chan []scheduler.AgentState, 1)
	p.answer, p.askedAt = answer, time.Now()
	p.asking.Go(func() {
		states, err := p.client.Agents(ctx)
		if err != nil {
			p.cluster.config.Log.Debug("cannot tell which agents are active", "error", err)
		}
		answer <- states
	})
}

// isInDoubt is true for a full agent too, which only the master can tell from an inactive one.
func (p *activityPoll) isInDoubt(a *agent) bool {
	s := p.cluster.session
	missedRevive := a.seen.Before(s.revivedAt) && p.askedAt.Before(s.revivedAt) && time.Since(s.revivedAt) > offerDelay
	overdue := !s.suppressed && time.Since(a.seen) > refuseSeconds*time.Second+offerDelay
	return a.inactivity != "" || missedRevive || overdue
}

func (p *activityPoll) take(states []scheduler.AgentState) {
	reasons := map[mesos.ID]string{}
	for _, state := range states {
		reasons[state.Info.ID] = state.Inactivity()
	}
	for id, a := range p.cluster.agents {
		// An offer since the question is newer than the answer.
		if a.seen.Before(p.askedAt) {
			a.inactivity = reasons[id]
		}
	}
}
