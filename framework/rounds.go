package framework

import (
	"slices"
	"time"
)

// Revision differs once the fleet has learned anything. While it stays the same there is no
// offer in hand, so a long queue may skip [Fleet.Place] for the tasks that have had to wait,
// and call [Fleet.WantOffers]. It must still place them every few seconds, since pauses end
// unannounced, and in every round while one is [Wait.Reclaiming].
func (f *Fleet) Revision() int { return f.cluster.revision }

// HasOffers is false in a round that can launch nothing.
func (f *Fleet) HasOffers() bool {
	return slices.ContainsFunc(f.cluster.wanted, func(a *agent) bool { return len(a.offers.inHand) > 0 })
}

// Size is the number of [Fleet.Agents].
func (f *Fleet) Size() int { return len(f.cluster.wanted) }

// WantOffers keeps offers coming, as a task that has to wait in this round does.
func (f *Fleet) WantOffers() { f.session.wantOffers() }

// SetDeadline says, for this round, by when one of the framework's tasks will have ended.
// With deadlines an earmark gets a start time, and a task whose time limit ends before that
// may use what is earmarked.
func (f *Fleet) SetDeadline(task string, end time.Time) { f.placer.setDeadline(task, end) }

// SetEndless says, for this round, that one of the framework's tasks is not expected to end,
// as a service is not. No earmark waits for it. Say so in every round that places a task.
func (f *Fleet) SetEndless(task string) { f.placer.setEndless(task) }

// FitsWhenIdle reports whether some agent could run the task now, or once the framework's
// other tasks have ended, the endless aside. It places nothing.
func (f *Fleet) FitsWhenIdle(task Task) bool {
	return f.placer.fitsWhenIdle(newRequest(task, f.config.User))
}

// Earmark reports whether a task that has had to wait in this round has got an earmark.
// start is when that will be free at the latest, or zero if deadlines do not tell.
func (f *Fleet) Earmark(task string) (start time.Time, earmarked bool) {
	start, earmarked = f.placer.earmarks[task]
	return start, earmarked
}
