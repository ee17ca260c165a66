package framework_test

import (
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

func lend(r *api.Report) {
	r.Reservations = []api.Reservation{{ID: "mine", Node: true, Users: []string{"ann"}, Lend: true, Phase: api.Lent}}
	r.Borrowers = []api.Borrower{{ID: "b", Reservations: []string{"mine"}, CPUs: 3, Mem: 100}}
}

func annsJob() framework.Task {
	task := job("mine", 2, 0)
	task.Spec.User = "ann"
	return task
}

// demands ends a round, and returns the demand that it has sent, or nil.
func (s *script) demands() (demand *api.Demand) {
	for _, call := range s.Flush() {
		if call.Type == scheduler.CallMessage {
			message, err := api.ParseMessage(call.Message.Data)
			if demand = message.Demand; err != nil {
				s.t.Fatal(err)
			}
		}
	}
	return demand
}

func TestADemandIsRepeatedUntilAReportShowsIt(t *testing.T) {
	play(t, func(s *script) {
		s.edit(lend, "a")
		s.offer(0.5)
		s.waits(job("stranger", 2, 0), "lent only to best-effort")
		s.waits(annsJob(), "being asked")
		s.expect("ACKNOWLEDGE", "DECLINE", "REVIVE")
		s.offer(0.75)
		s.waits(annsJob(), "being asked")
		first := s.demands()
		if first == nil || first.CPUs != 2 || first.SpareCPUs != 0.75 || first.SpareMem < first.Mem || first.Task != "mine" || first.Owner.User != "ann" {
			t.Fatalf("got %+v", first)
		}
		time.Sleep(time.Second)
		s.waits(annsJob(), "being asked")
		if again := s.demands(); again == nil || again.ID != first.ID {
			t.Fatalf("got %+v", again)
		}

		s.edit(func(r *api.Report) { r.Reclaims = []api.Reclaim{{Demand: *first, State: api.Evicting}} }, "a")
		time.Sleep(time.Second)
		s.waits(annsJob(), "making way")
		s.expect("ACKNOWLEDGE")
		s.edit(func(r *api.Report) { r.Borrowers, r.Reclaims[0].State = nil, api.Ready }, "a")
		s.waits(annsJob(), "have gone")
		s.expect("ACKNOWLEDGE", "REVIVE")
		s.offer(3.75)
		s.places(annsJob())
		s.expect("ACCEPT mine")
	})
}

func TestWithNoOfferAllIsDemandedUntilTheTaskIsGivenUp(t *testing.T) {
	play(t, func(s *script) {
		s.edit(lend, "a")
		s.offer(0.5)
		var demand *api.Demand
		for ; demand == nil; time.Sleep(100 * time.Millisecond) {
			s.waits(annsJob(), "being asked")
			demand = s.demands()
		}
		time.Sleep(2 * time.Second)
		if last := s.demands(); demand.CPUs != 2 || demand.Mem != 1 || last == nil || !last.Empty() || last.Task != "mine" {
			t.Fatalf("got %+v, and then %+v", demand, last)
		}
	})
}

func TestNobodyIsPreemptedForATaskThatLacksPortsToo(t *testing.T) {
	play(t, func(s *script) {
		s.edit(lend, "a")
		task := annsJob()
		task.Need.Amounts["ports"] = 1
		for range 3 {
			s.offer(0.5)
			if _, err := s.Place(task); err == nil || s.demands() != nil {
				t.Fatal("it is placed, or reclaims")
			}
		}
	})
}

func TestWhatIsFreedAndNotYetOfferedIsNotDemandedAgain(t *testing.T) {
	play(t, func(s *script) {
		s.edit(lend, "a")
		next := func(patience time.Duration) (demand *api.Demand) {
			for began := time.Now(); demand == nil && time.Since(began) < patience; time.Sleep(100 * time.Millisecond) {
				s.offer(0.5)
				s.waits(annsJob(), "borrowers")
				demand = s.demands()
			}
			return demand
		}
		first := next(time.Second)
		s.edit(func(r *api.Report) { r.Reclaims = []api.Reclaim{{Demand: *first, State: api.Ready}} }, "a")
		if again := next(20 * time.Second); again != nil {
			t.Fatalf("got %+v", again)
		}
		s.edit(func(r *api.Report) { r.Reclaims = nil }, "a")
		if again := next(time.Second); again == nil || again.ID == first.ID {
			t.Fatalf("after the hold, got %+v", again)
		}
	})
}
