package framework

import (
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// maintenance follows the window that Mesos has for one agent, and answers its inverse offers.
type maintenance struct {
	// window is nil if there is none. Each offer tells it anew, which is the only sign
	// that one has been called off.
	window *mesos.Unavailability
	// inverseOffers are in hand until the round ends.
	inverseOffers []mesos.ID
}

func (m *maintenance) observeInverseOffer(o mesos.InverseOffer) {
	m.window = &o.Unavailability
	m.inverseOffers = append(m.inverseOffers, o.ID)
}

// planned returns the window, or nil once it is over.
func (m *maintenance) planned() *mesos.Unavailability {
	if m.window == nil {
		return nil
	} else if _, until := m.window.Window(); !until.IsZero() && !time.Now().Before(until) {
		return nil
	}
	return m.window
}

// problem is "" unless the window is open.
func (m *maintenance) problem() string {
	window := m.planned()
	if window == nil {
		return ""
	}
	switch from, until := window.Window(); {
	case time.Now().Before(from):
		return ""
	case until.IsZero():
		return "it is in maintenance"
	default:
		return "it is in maintenance until " + until.Format(time.RFC3339)
	}
}

// allows reports whether a task that starts then ends before the window. A Slurm job runs elsewhere.
func (m *maintenance) allows(task Task, start time.Time) bool {
	window := m.planned()
	if window == nil || task.Spec.Slurm != nil {
		return true
	}
	from, _ := window.Window()
	limit := time.Duration(task.Spec.TimeLimit)
	return limit > 0 && limit < from.Sub(start)
}

// obstacle says why a task would run into the window, or is "".
func (m *maintenance) obstacle(task *Task) string {
	if m.window == nil || m.allows(*task, time.Now()) {
		return ""
	}
	from, _ := m.window.Window()
	return "maintenance begins at " + from.Format(time.RFC3339) + ", and until then it takes only tasks with a shorter time limit"
}

// flush accepts the inverse offers if every task will have ended before the window, and
// else declines them. Mesos asks again when the filter has run out.
func (m *maintenance) flush(s *session, tasks map[*launch]bool) {
	if len(m.inverseOffers) == 0 {
		return
	}
	answer := &scheduler.InverseOfferAnswer{InverseOfferIDs: m.inverseOffers, Filters: &scheduler.Filters{RefuseSeconds: refuseSeconds}}
	m.inverseOffers = nil
	if m.isClearOf(tasks) {
		s.send(scheduler.Call{Type: scheduler.CallAcceptInverseOffers, AcceptInverseOffers: answer})
	} else {
		s.send(scheduler.Call{Type: scheduler.CallDeclineInverseOffers, DeclineInverseOffers: answer})
	}
}

func (m *maintenance) isClearOf(tasks map[*launch]bool) bool {
	if m.window == nil {
		return true
	}
	from, _ := m.window.Window()
	for t := range tasks {
		if end, known := t.endsBy(); !isCapacity(t.id) && (!known || end.After(from)) {
			return false
		}
	}
	return true
}
