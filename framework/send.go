package framework

import (
	"errors"
	"time"

	"github.com/hotbay/hotbay/mesos/scheduler"
)

// stallAfter is how long the master may take over one call before rounds go on without it.
const stallAfter = time.Second

var errStalled = errors.New("the master does not answer")

// send makes one call. While the master is stalled, it calls idle as often as there
// would be a round. If that fails, the caller has to end the subscription.
func send(to *scheduler.Subscription, call scheduler.Call, wake <-chan struct{}, idle func() error) (sendErr, idleErr error) {
	sent := make(chan error, 1)
	go func() { sent <- to.Send(call) }()
	timer := time.NewTimer(stallAfter)
	defer timer.Stop()
	var woken <-chan struct{}
	for {
		select {
		case err := <-sent:
			return err, nil
		case <-timer.C:
		case <-woken:
		}
		if err := idle(); err != nil {
			return nil, err
		}
		woken = wake
		timer.Reset(roundEvery)
	}
}
