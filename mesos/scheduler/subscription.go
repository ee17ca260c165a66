package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/internal/httpapi"
)

const (
	endpoint = "/api/v1/scheduler"
	// maxRedirects allows for an election that is still settling.
	maxRedirects = 3
	// missedHeartbeats is how many heartbeats a master may miss.
	missedHeartbeats = 3
)

var errSilent = errors.New("the master has gone silent")

// Subscription is one connection to the leading master. One goroutine may call
// Next while others call Send.
type Subscription struct {
	// Master is the leader's HOST:PORT, and Version its release, such as "1.11.0".
	Master, Version string

	client   *Client
	streamID string
	body     io.Closer
	records  *mesos.RecordReader
	ctx      context.Context
	cancel   context.CancelCauseFunc
	// idleTimeout is how long the stream may be silent.
	idleTimeout time.Duration
}

// Subscribe asks each master in turn, and follows its redirect to the leader.
// The subscription lasts until it is closed or ctx ends.
func (c *Client) Subscribe(ctx context.Context, info mesos.FrameworkInfo) (*Subscription, error) {
	hosts, err := c.masters.candidates(ctx)
	if err != nil {
		return nil, err
	}
	if info.Principal == "" {
		info.Principal = c.principal
	}
	var failures []error
	for _, host := range hosts {
		for hops := 0; ; hops++ {
			s, err := c.subscribeAt(ctx, host, info)
			if err == nil {
				c.leader.Store(&s.Master)
				return s, nil
			}
			leader := httpapi.Redirect(err)
			if leader == "" || hops == maxRedirects {
				failures = append(failures, fmt.Errorf("subscribe at %s: %w", host, err))
				break
			}
			host = leader
		}
	}
	return nil, errors.Join(failures...)
}

func (c *Client) subscribeAt(ctx context.Context, host string, info mesos.FrameworkInfo) (*Subscription, error) {
	version, err := c.http.Version(ctx, host)
	if err != nil {
		return nil, err
	}
	if info, err = adapt(info, version); err != nil {
		return nil, err
	}
	body, err := json.Marshal(Call{Type: CallSubscribe, FrameworkID: info.ID, Subscribe: &Subscribe{info}})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	resp, err := c.http.Do(ctx, httpapi.Request{Host: host, Path: endpoint, Body: body}) //nolint:bodyclose // in Close
	if err != nil {
		cancel(nil)
		return nil, err
	}
	return &Subscription{
		Master: host, Version: version, client: c, streamID: resp.Header.Get(httpapi.StreamHeader),
		body: resp.Body, records: mesos.NewRecordReader(resp.Body, httpapi.MaxMessageSize), ctx: ctx, cancel: cancel, idleTimeout: httpapi.ReplyTimeout,
	}, nil
}

// adapt matters because masters before 1.5 refuse an enum value that they do
// not know. All else in this package is in 1.3, or says otherwise.
func adapt(info mesos.FrameworkInfo, version string) (mesos.FrameworkInfo, error) {
	if !httpapi.AtLeast(version, 1, 3) {
		return info, fmt.Errorf("its version is %.40q, and Hotbay needs Mesos 1.3 or later", version)
	}
	if !httpapi.AtLeast(version, 1, 4) {
		info.Capabilities = slices.DeleteFunc(slices.Clone(info.Capabilities), func(c mesos.Capability) bool {
			return c.Type == mesos.ReservationRefinement
		})
	}
	return info, nil
}

// Next waits for an event. Any error ends the subscription. A master that
// misses three heartbeats is one, since a dead host closes no connection.
func (s *Subscription) Next() (Event, error) {
	watchdog := time.AfterFunc(s.idleTimeout, func() { s.cancel(errSilent) })
	record, err := s.records.Next()
	watchdog.Stop()
	if err != nil && s.ctx.Err() != nil {
		err = context.Cause(s.ctx)
	} else if errors.Is(err, io.EOF) {
		err = errors.New("the master has closed the stream")
	}
	var event Event
	if err == nil {
		err = json.Unmarshal(record, &event)
	}
	if err != nil {
		return Event{}, fmt.Errorf("read from %s: %w", s.Master, err)
	}
	if seconds := event.Subscribed.HeartbeatIntervalSeconds; seconds > 0 {
		s.idleTimeout = time.Duration(missedHeartbeats * seconds * float64(time.Second))
	}
	return event, nil
}

// Send makes any call but SUBSCRIBE. After an error other than a [*Refusal],
// the master may still carry the call out, until the next subscription.
func (s *Subscription) Send(call Call) error {
	return s.client.http.Send(s.ctx, httpapi.Request{Host: s.Master, Path: endpoint, Stream: s.streamID}, string(call.Type), call)
}

// Close ends the subscription. The framework lives on for its failover timeout.
func (s *Subscription) Close() {
	s.cancel(nil)
	_ = s.body.Close() // nothing was written to it
}
