package framework

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/wake"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

const (
	// roundEvery is the longest between two rounds.
	roundEvery = 250 * time.Millisecond
	// The pause before subscribing again doubles, until a subscription lasts.
	firstRetry, lastRetry = 100 * time.Millisecond, 5 * time.Second
	// batch is the most events that one round takes. A round looks at every agent, so
	// a large cluster needs large batches to catch up.
	batch = 4096
	// stallAfter is how long the master may take over one call before rounds go on without it.
	stallAfter = time.Second
)

// ErrRemoved means that Mesos has removed the framework and killed its tasks:
// it was torn down, or was away for longer than its failover timeout. Start
// again with a new fleet that has no ID.
var ErrRemoved = errors.New("the framework has been removed from Mesos")

var errStalled = errors.New("the master does not answer")

// Wake makes [Fleet.Run] have a round now, as when a task has been queued.
func (f *Fleet) Wake() { wake.Signal(f.wake) }

// Run stays subscribed, through changes of master, and calls round with the
// updates since the last time: after each batch of events, after Wake, and four
// times a second, even while the master does not answer. Only round may use the
// fleet meanwhile. Nothing that it has placed is launched, and no update is
// acknowledged, until it has returned nil.
//
// Run returns when ctx ends, round fails, or the master turns the framework
// away. It leaves the tasks running, for the failover timeout.
func (f *Fleet) Run(ctx context.Context, client *scheduler.Client, round func(updates []mesos.TaskStatus) error) error {
	f.Disconnected(f.session.down) // it may have run before
	var pause time.Duration
	for accepted := false; ; {
		start, before := time.Now(), f.session.down
		subscribed, err := f.runSubscription(ctx, client, pause, round)
		if err != nil {
			return err
		}
		// Wrong credentials are a mistake at the start, and later more likely the master's.
		refusal, _ := errors.AsType[*scheduler.Refusal](f.session.down)
		accepted = accepted || subscribed
		if !accepted && refusal != nil &&
			slices.Contains([]int{http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden}, refusal.StatusCode) {
			return f.session.down
		}
		if subscribed || before.Error() != f.session.down.Error() {
			f.config.Log.Warn("no connection to Mesos; trying again", "error", f.session.down)
		}
		if subscribed && time.Since(start) > pause+lastRetry {
			pause = 0
		}
		pause = min(max(2*pause, firstRetry), lastRetry)
	}
}

// runSubscription has rounds throughout a pause and one subscription. It returns nil
// if only the connection has failed, and the fleet then knows why.
func (f *Fleet) runSubscription(ctx context.Context, client *scheduler.Client, pause time.Duration, round func([]mesos.TaskStatus) error) (subscribed bool, err error) {
	connected, disconnect := context.WithCancel(ctx)
	c := connection{events: make(chan scheduler.Event, batch)}
	var listening sync.WaitGroup
	info := f.Info()
	listening.Go(func() { c.listen(connected, client, info, pause) })
	poll := &activityPoll{client: client, cluster: f.cluster}
	defer poll.asking.Wait()
	defer listening.Wait()
	defer disconnect()

	// Nothing can be placed in such a round, so it needs no Flush.
	stalledRound := func() error {
		f.session.down = errStalled
		defer func() { f.session.down = nil }()
		return round(nil)
	}
	tick := time.NewTicker(roundEvery)
	defer tick.Stop()
	for {
		events, open := c.next(ctx, tick.C, f.wake)
		if ctx.Err() != nil {
			return subscribed, ctx.Err()
		}
		var updates []mesos.TaskStatus
		var turnedAway error
		for _, event := range events {
			if status, yours := f.Observe(event); yours {
				updates = append(updates, status)
			} else if event.Type == scheduler.EventSubscribed {
				subscribed = true
				f.config.Log.Info("subscribed", "master", c.subscription.Master, "version", c.subscription.Version, "framework", f.config.ID.Value)
			} else if event.Type == scheduler.EventError {
				turnedAway = masterError(event.Error.Message)
			}
		}
		if turnedAway != nil {
			f.Disconnected(turnedAway)
		} else if !open {
			f.Disconnected(c.lost)
		}
		if f.session.down == nil {
			poll.step(connected)
		}
		if err := round(updates); err != nil {
			return subscribed, err
		} else if turnedAway != nil || !open {
			return subscribed, turnedAway
		}
		sendErr, roundErr := c.send(f.Flush(), f.wake, stalledRound)
		if roundErr != nil {
			return subscribed, roundErr
		}
		// A new subscription makes sure that the master no longer acts on it.
		if sendErr != nil {
			f.Disconnected(sendErr)
			return subscribed, ctx.Err()
		}
		tick.Reset(f.session.untilNextRound(len(f.cluster.agents)))
	}
}

func masterError(message string) error {
	if strings.Contains(message, "Framework has been removed") {
		return ErrRemoved
	}
	return fmt.Errorf("the master has turned the framework away: %s", message)
}

// connection does the I/O of one subscription.
type connection struct {
	// subscription is set before the first event, and lost before events is closed.
	events       chan scheduler.Event
	subscription *scheduler.Subscription
	lost         error
}

func (c *connection) listen(ctx context.Context, client *scheduler.Client, info mesos.FrameworkInfo, pause time.Duration) {
	defer close(c.events)
	wake.Sleep(ctx, pause)
	if c.subscription, c.lost = client.Subscribe(ctx, info); c.lost != nil {
		return
	}
	defer c.subscription.Close()
	for {
		var event scheduler.Event
		if event, c.lost = c.subscription.Next(); c.lost != nil {
			return
		}
		select {
		case c.events <- event:
		case <-ctx.Done():
		}
	}
}

// next waits for a reason to have a round, and returns the events so far.
func (c *connection) next(ctx context.Context, tick <-chan time.Time, wakeUps <-chan struct{}) (events []scheduler.Event, open bool) {
	select {
	case event, open := <-c.events:
		if !open {
			return nil, false
		}
		events = append(events, event)
	case <-tick:
	case <-wakeUps:
	case <-ctx.Done():
	}
	for range len(c.events) {
		events = append(events, <-c.events)
	}
	return events, true
}

// send makes a round's calls. While the master is stalled, it calls idle as often as there
// would be a round. If that fails, the caller has to end the subscription.
func (c *connection) send(calls []scheduler.Call, wakeUps <-chan struct{}, idle func() error) (sendErr, idleErr error) {
	if len(calls) == 0 {
		return nil, nil
	}
	answered, sent := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		sent <- sendAll(calls, func(call scheduler.Call) error {
			err := c.subscription.Send(call)
			wake.Signal(answered)
			return err
		})
	}()
	timer := time.NewTimer(stallAfter)
	defer timer.Stop()
	var woken <-chan struct{}
	for {
		select {
		case err := <-sent:
			return err, nil
		case <-answered:
			woken = nil
			timer.Reset(stallAfter)
			continue
		case <-timer.C:
		case <-woken:
		}
		if err := idle(); err != nil {
			return nil, err
		}
		woken = wakeUps
		timer.Reset(roundEvery)
	}
}
