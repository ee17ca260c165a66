package framework

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// suppressAfter is how long an idle fleet takes offers: a few of the master's
	// allocation intervals, so that it meets every agent.
	suppressAfter = 5 * time.Second
	// discoverEvery is how often an idle fleet looks for new agents.
	discoverEvery = time.Minute
	// reviveCost spaces revivals out, for each agent that they make offer again.
	reviveCost = 5 * time.Millisecond
)

// session is the fleet's side of its subscription. It collects the calls of a round,
// and decides when to revive and to suppress offers.
type session struct {
	config *Config
	// down is why there is no subscription, or nil.
	down  error
	calls []scheduler.Call

	// waiting is true if a task could not be placed in this round, and reviveDue
	// if something that was declined is wanted after all.
	waiting, reviveDue  bool
	suppressed          bool
	revivedAt, wantedAt time.Time
}

// observe starts afresh with each subscription, and acknowledges updates.
func (s *session) observe(event scheduler.Event) {
	if event.Type == scheduler.EventSubscribed {
		s.config.ID = event.Subscribed.FrameworkID
		*s = session{config: s.config, reviveDue: true}
	} else if status := event.Update.Status; event.Type == scheduler.EventUpdate && status.UUID != nil {
		s.send(scheduler.Call{Type: scheduler.CallAcknowledge,
			Acknowledge: &scheduler.Acknowledge{AgentID: status.AgentID, TaskID: status.TaskID, UUID: status.UUID}})
	}
}

func (s *session) disconnect(why error) {
	s.down = cmp.Or(why, errors.New("disconnected"))
	s.calls = nil
}

// problem is "" while there is a subscription.
func (s *session) problem() string {
	if s.down == nil {
		return ""
	}
	return fmt.Sprintf("there is no connection to Mesos: %v", s.down)
}

// send queues a call for the next flush.
func (s *session) send(call scheduler.Call) {
	call.FrameworkID = s.config.ID
	s.calls = append(s.calls, call)
}

func (s *session) sendMessage(agent, executor mesos.ID, m api.Message) {
	m.Version = api.Version
	data, _ := json.Marshal(m) // plain data always encodes
	s.send(scheduler.Call{Type: scheduler.CallMessage, Message: &scheduler.Message{AgentID: agent, ExecutorID: executor, Data: data}})
}

func (s *session) wantOffers()   { s.waiting = true }
func (s *session) reviveOffers() { s.reviveDue = true }

// nextRevive is the earliest time for one.
func (s *session) nextRevive(agents int) time.Time {
	return s.revivedAt.Add(time.Duration(agents) * reviveCost)
}

// untilNextRound is short if a REVIVE has had to be put off.
func (s *session) untilNextRound(agents int) time.Duration {
	if s.down != nil || !s.reviveDue {
		return roundEvery
	}
	return min(max(time.Until(s.nextRevive(agents)), time.Millisecond), roundEvery)
}

// flush hands over the round's calls, with a REVIVE or a SUPPRESS last if one is due.
func (s *session) flush(agents int) (calls []scheduler.Call, revived bool) {
	now := time.Now()
	if s.waiting {
		s.wantedAt = now
	}
	if s.suppressed && (s.waiting || now.Sub(s.wantedAt) >= discoverEvery) {
		s.reviveDue = true
	}
	s.waiting = false
	revived = s.reviveDue && !now.Before(s.nextRevive(agents))
	if revived {
		s.send(scheduler.Call{Type: scheduler.CallRevive})
		s.reviveDue, s.suppressed = false, false
		s.revivedAt, s.wantedAt = now, now
	} else if !s.reviveDue && !s.suppressed && now.Sub(s.wantedAt) >= suppressAfter {
		s.send(scheduler.Call{Type: scheduler.CallSuppress})
		s.suppressed = true
	}
	calls, s.calls = s.calls, nil
	return calls, revived
}
