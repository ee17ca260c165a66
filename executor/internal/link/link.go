// Package link keeps an executor connected to its agent, and delivers each
// status update at least once and in order, across agent restarts.
package link

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/mesos"
)

const (
	// retryPause does not grow, because an agent that has restarted waits only
	// two seconds before it kills the executors that have not come back.
	retryPause = 200 * time.Millisecond
	// subscribeTimeout is the agent's default for an executor's first SUBSCRIBE.
	subscribeTimeout = time.Minute
	complainEvery    = 10 * time.Second
	writeOffAfter    = 10 * time.Second
	heartbeatEvery   = 30 * time.Minute
)

// Stream is a [*mesos.Stream].
type Stream interface {
	Next() (mesos.Event, error)
	Close() error
}

// Agent is how a link reaches the agent.
type Agent struct {
	Subscribe func(context.Context, mesos.Subscribe) (Stream, error)
	Send      func(context.Context, mesos.Call) error
	// RecoveryTimeout is how long to wait for it to come back.
	RecoveryTimeout time.Duration
}

// Link is the connection. Its [Outbox] may be used before and after Run.
type Link struct {
	*Outbox
	agent Agent
	log   *slog.Logger
}

// New returns a link that is not yet running.
func New(agent Agent, log *slog.Logger) *Link { return &Link{newOutbox(), agent, log} }

// Run passes on events until ctx ends or the agent is gone for good, and says
// which. Acknowledgements and heartbeats are not passed on.
func (l *Link) Run(ctx context.Context, events chan<- mesos.Event) error {
	giveUp := time.Now().Add(subscribeTimeout)
	for quietUntil := time.Now(); ; {
		subscribed, err := l.session(ctx, events)
		if subscribed {
			giveUp = time.Now().Add(l.agent.RecoveryTimeout)
		}
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case refused(err):
			return err
		case !time.Now().Before(giveUp):
			return fmt.Errorf("the agent is gone: %w", err)
		case subscribed || !time.Now().Before(quietUntil):
			l.log.Warn("cannot reach the agent; tasks run on", "error", err, "giving_up_at", giveUp)
			quietUntil = time.Now().Add(complainEvery)
		}
		wake.Sleep(ctx, retryPause)
	}
}

// session is one subscription, from start to end.
func (l *Link) session(ctx context.Context, events chan<- mesos.Event) (subscribed bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	var senders sync.WaitGroup
	defer senders.Wait()
	defer cancel()

	missed := l.resubscription()
	stream, err := l.agent.Subscribe(ctx, missed)
	if err != nil {
		return false, err
	}
	defer stream.Close()
	for {
		event, err := stream.Next()
		if errors.Is(err, mesos.ErrBadEvent) {
			l.log.Error("skipped an event", "error", err)
			continue
		} else if err != nil {
			return subscribed, err
		}
		switch event.Type {
		case mesos.EventAcknowledged:
			l.remove(event.Acknowledged.UUID)
			continue
		case mesos.EventHeartbeat:
			continue
		case mesos.EventSubscribed:
			if !subscribed {
				senders.Go(func() { l.sendUpdates(ctx) })
				senders.Go(func() { l.sendHeartbeats(ctx) })
				senders.Go(func() { l.writeOff(ctx, missed.UnacknowledgedUpdates) })
			}
			subscribed = true
		default:
			l.launched(event.Tasks())
		}
		select {
		case events <- event:
		case <-ctx.Done():
		}
	}
}

func (l *Link) sendUpdates(ctx context.Context) {
	for {
		status, ok := l.next(ctx)
		if !ok {
			return
		}
		for ctx.Err() == nil {
			err := l.agent.Send(ctx, mesos.Call{Type: mesos.CallUpdate, Update: &mesos.Update{Status: status}})
			if refusal := new(mesos.CallError); errors.As(err, &refusal) && refusal.StatusCode == http.StatusBadRequest {
				if plain := forOldAgents(status); plain.Reason != status.Reason {
					status = plain
					continue
				}
				// It would be refused for ever, and hold up every other task's.
				l.log.Error("dropped an update", "task", status.TaskID.Value, "state", status.State, "error", err)
				l.remove(status.UUID)
				break
			} else if err == nil {
				break
			}
			wake.Sleep(ctx, retryPause)
		}
	}
}

// forOldAgents leaves out the one reason that an agent before 1.4 may be sent,
// does not know, and refuses the whole call for.
func forOldAgents(status mesos.TaskStatus) mesos.TaskStatus {
	if status.Reason == mesos.ReasonHealthCheckStatusUpdated {
		status.Reason = ""
	}
	return status
}

// writeOff stops waiting for the resent updates of tasks that have ended. If
// the scheduler has had them, the agent has forgotten the task, and will never
// acknowledge them.
func (l *Link) writeOff(ctx context.Context, resent []mesos.Update) {
	ended := map[mesos.ID]bool{}
	for _, u := range resent {
		ended[u.Status.TaskID] = ended[u.Status.TaskID] || u.Status.State.Terminal()
	}
	wake.Sleep(ctx, writeOffAfter)
	for _, u := range resent {
		if ctx.Err() == nil && ended[u.Status.TaskID] {
			l.remove(u.Status.UUID)
		}
	}
}

// sendHeartbeats keeps proxies from dropping an idle connection.
func (l *Link) sendHeartbeats(ctx context.Context) {
	for wake.Sleep(ctx, heartbeatEvery) {
		_ = l.agent.Send(ctx, mesos.Call{Type: mesos.CallHeartbeat}) // agents before 1.8 refuse it
	}
}

// refused is true of answers that waiting will not change. An agent that is
// starting gives 404 and then 503.
func refused(err error) bool {
	var refusal *mesos.CallError
	return errors.As(err, &refusal) && refusal.StatusCode < 500 && refusal.StatusCode != http.StatusNotFound
}
