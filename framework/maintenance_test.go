package framework_test

import (
	"slices"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

func (s *script) askToLeave(from time.Time, length time.Duration) {
	window := mesos.Unavailability{Start: mesos.TimeInfo{Nanoseconds: from.UnixNano()}, Duration: &mesos.DurationInfo{Nanoseconds: length}}
	offers := []mesos.InverseOffer{{ID: mesos.ID{Value: "inverse"}, AgentID: agentID, Unavailability: window}}
	s.Observe(scheduler.Event{Type: scheduler.EventInverseOffers, InverseOffers: scheduler.InverseOffers{InverseOffers: offers}})
}

func limitedTo(limit time.Duration, id string) framework.Task {
	task := job(id, 0.5, 0)
	task.Spec.TimeLimit = api.Duration(limit)
	return task
}

func TestTasksThatDifferOnlyInTheirTimeLimitAreToldApartBeforeMaintenance(t *testing.T) {
	play(t, func(s *script) {
		from := time.Now().Add(time.Hour)
		s.offer(3.89)
		s.askToLeave(from, time.Hour)
		s.places(limitedTo(59*time.Minute, "short"))
		s.waits(limitedTo(61*time.Minute, "long"), "maintenance begins at")
		s.waits(limitedTo(0, "endless"), "maintenance begins at")
		s.places(limitedTo(time.Minute, "shorter"))
		s.expect("ACCEPT short shorter", "ACCEPT_INVERSE_OFFERS")

		// One of them has been slow to start.
		time.Sleep(2 * time.Minute)
		s.update("short", mesos.TaskRunning, nil)
		s.askToLeave(from, time.Hour)
		if calls := s.flush(); !slices.Contains(calls, "DECLINE_INVERSE_OFFERS") {
			s.t.Errorf("got the calls %q", calls)
		}
	})
}

func TestNoRoomIsKeptThatWouldBeFreeTooLateForTheWindow(t *testing.T) {
	for limit, want := range map[time.Duration]bool{20 * time.Minute: true, 40 * time.Minute: false} {
		play(t, func(s *script) {
			s.offer(3.89)
			s.askToLeave(time.Now().Add(time.Hour), time.Hour)
			running, next := limitedTo(30*time.Minute, "running"), limitedTo(limit, "next")
			next.Need.Amounts["cpus"] = 3.5
			s.places(running)
			s.waits(next, "3.5 cpus wanted")
			if start, earmarked := s.Earmark(next.ID); earmarked != want {
				s.t.Errorf("with a limit of %s: got %v from %s, want %v", limit, earmarked, start, want)
			}
		})
	}
}

func TestAWindowOpensAndEndsWithNoEvent(t *testing.T) {
	play(t, func(s *script) {
		s.offer(3.89)
		s.askToLeave(time.Now().Add(time.Minute), time.Minute)
		time.Sleep(time.Minute)
		s.waits(limitedTo(time.Second, "during"), "maintenance")
		if agent := s.Agents()[0]; agent.Problem == "" || agent.Maintenance == nil {
			s.t.Errorf("in the window it has %q and %v", agent.Problem, agent.Maintenance)
		}
		s.flush()
		time.Sleep(time.Minute)
		if agent := s.Agents()[0]; agent.Problem != "" || agent.Maintenance != nil {
			s.t.Errorf("after the window it has %q and %v", agent.Problem, agent.Maintenance)
		}
	})
}
