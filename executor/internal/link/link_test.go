package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/mesos"
)

// agent notes each call that reaches it, and acknowledges nothing by itself.
type agent struct {
	mu sync.Mutex
	// fault is the answer to every call.
	fault  error
	calls  []string
	stream chan mesos.Event
}

type stream struct {
	ctx    context.Context
	events <-chan mesos.Event
}

func (s stream) Close() error { return nil }

func (s stream) Next() (mesos.Event, error) {
	select {
	case event, open := <-s.events:
		if open {
			return event, nil
		}
	case <-s.ctx.Done():
	}
	return mesos.Event{}, io.EOF
}

func (a *agent) subscribe(ctx context.Context, missed mesos.Subscribe) (Stream, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.fault != nil {
		return nil, a.fault
	}
	call := "SUBSCRIBE"
	for _, task := range missed.UnacknowledgedTasks {
		call += fmt.Sprintf(" task:%s%s", task.TaskID.Value, task.Data)
	}
	for _, update := range missed.UnacknowledgedUpdates {
		call += " " + string(update.Status.UUID)
	}
	a.calls, a.stream = append(a.calls, call), make(chan mesos.Event, 10)
	a.stream <- mesos.Event{Type: mesos.EventSubscribed}
	return stream{ctx, a.stream}, nil
}

func (a *agent) send(_ context.Context, call mesos.Call) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.fault == nil && call.Update != nil {
		a.calls = append(a.calls, string(call.Update.Status.UUID))
	} else if a.fault == nil {
		a.calls = append(a.calls, string(call.Type))
	}
	return a.fault
}

func (a *agent) fail(fault error) {
	synctest.Wait()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.fault = fault
}

func (a *agent) crash(fault error) {
	a.fail(fault)
	close(a.stream)
}

func (a *agent) expect(t *testing.T, want ...string) {
	t.Helper()
	synctest.Wait()
	a.mu.Lock()
	defer a.mu.Unlock()
	if !slices.Equal(a.calls, want) {
		t.Fatalf("the agent got %q, want %q", a.calls, want)
	}
	a.calls = nil
}

func start(t *testing.T, timeout time.Duration) (*agent, *Link, <-chan error) {
	t.Helper()
	a, result := new(agent), make(chan error, 1)
	l := New(Agent{a.subscribe, a.send, timeout}, slog.New(slog.DiscardHandler))
	go func() { result <- l.Run(t.Context(), make(chan mesos.Event, 100)) }()
	a.expect(t, "SUBSCRIBE")
	return a, l, result
}

func status(task, uuid string) mesos.TaskStatus {
	return mesos.TaskStatus{TaskID: mesos.ID{Value: task}, UUID: []byte(uuid)}
}

func TestResubscribesWithinTwoSecondsOfAnAgentThatWasAwayForAMinute(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a, l, _ := start(t, 15*time.Minute)
		for _, id := range []string{"known", "new"} {
			a.stream <- mesos.Event{Type: mesos.EventLaunch, Launch: mesos.Launch{Task: mesos.TaskInfo{TaskID: mesos.ID{Value: id}, Data: []byte("huge")}}}
		}
		acknowledged := l.Send(status("known", "u1"))
		l.Send(status("known", "u2"))
		a.expect(t, "u1", "u2")
		a.stream <- mesos.Event{Type: mesos.EventAcknowledged, Acknowledged: mesos.Acknowledged{UUID: []byte("u1")}}
		<-acknowledged

		a.crash(errors.New("connection refused"))
		l.Send(status("new", "u3"))
		time.Sleep(time.Minute)
		for _, code := range []int{http.StatusNotFound, http.StatusServiceUnavailable} {
			a.fail(&mesos.CallError{StatusCode: code})
			time.Sleep(time.Second)
		}
		a.fail(nil)
		time.Sleep(time.Second)
		l.Send(status("new", "u4"))
		a.expect(t, "SUBSCRIBE task:new u2 u3", "u4")
	})
}

func TestGivesUpAfterTheRecoveryTimeoutOrARefusal(t *testing.T) {
	for _, c := range []struct {
		timeout, want time.Duration
		fault         error
		mention       string
	}{
		{0, 0, io.EOF, "the agent is gone"},
		{15 * time.Minute, 15 * time.Minute, io.EOF, "the agent is gone"},
		{15 * time.Minute, retryPause, &mesos.CallError{StatusCode: http.StatusBadRequest, Body: "Executor cannot be found"}, "cannot be found"},
	} {
		bubble.Test(t, func(t *testing.T) {
			a, _, result := start(t, c.timeout)
			time.Sleep(time.Hour)
			crashed := time.Now()
			a.crash(c.fault)
			if err := <-result; time.Since(crashed) != c.want || !strings.Contains(err.Error(), c.mention) {
				t.Errorf("got %v after %s, want %q after %s", err, time.Since(crashed), c.mention, c.want)
			}
		})
	}
}

func TestAFailedUpdateIsRetriedInOrderAndARefusedOneIsDropped(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a, l, _ := start(t, 0)
		a.fail(&mesos.CallError{StatusCode: http.StatusBadRequest})
		<-l.Send(status("a", "refused"))

		a.fail(&mesos.CallError{StatusCode: http.StatusServiceUnavailable})
		l.Send(status("a", "u1"))
		l.Send(status("a", "u2"))
		time.Sleep(time.Second)
		a.fail(nil)
		time.Sleep(time.Second)
		a.expect(t, "u1", "u2")
	})
}

func TestAResentTerminalUpdateIsNotAwaitedForEver(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a, l, _ := start(t, time.Hour)
		last := status("ended", "u1")
		last.State = mesos.TaskFinished
		ended, running := l.Send(last), l.Send(status("running", "u2"))
		a.crash(nil)
		<-ended
		if time.Sleep(time.Minute); l.Oldest() != running {
			t.Error("the update of a running task was written off")
		}
	})
}

func TestAnIdleLinkSendsOnlyHeartbeats(t *testing.T) {
	bubble.Test(t, func(t *testing.T) {
		a, _, _ := start(t, 0)
		a.stream <- mesos.Event{Type: mesos.EventHeartbeat}
		time.Sleep(61 * time.Minute)
		a.expect(t, "HEARTBEAT", "HEARTBEAT")
	})
}
