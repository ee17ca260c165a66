package relay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/flock"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/provider"
)

const (
	// subscribeTimeout is how long SUBSCRIBED may take before the agent is asked why.
	subscribeTimeout = 2 * time.Second
	// quarantine follows a stream that has ended with resources still on offer. The
	// master may have made one more offer of them, and never rescinds that. A launch
	// on it crashes an agent that has the provider back before the master has.
	quarantine = time.Second
	// publishTimeout is how long a launch waits for the provider.
	publishTimeout = 250 * time.Millisecond
	// linger is how long the relay stays when no launch is known to be on its way.
	linger = 200 * time.Millisecond
	// leaveTimeout bounds the wait for those that are.
	leaveTimeout = 15 * time.Second
	// backlog is how many calls or events may wait for a side that is stuck.
	backlog = 4096
)

var errLeft = errors.New("the provider has left")

// relay is one subscription.
type relay struct {
	client *wire.Client
	stream *wire.Subscription
	id     mesos.ID
	log    *slog.Logger
	// connected ends with the stream.
	connected context.Context
	calls     chan wire.Call
	outputs   chan output

	// unanswered has a timer for each PUBLISH_RESOURCES, by its uuid.
	unanswered sync.Map
}

// Main serves the provider at its standard input and output. It leaves when that
// is gone, or ctx ends.
func Main(ctx context.Context) error {
	var config Config
	in := json.NewDecoder(os.Stdin)
	if err := in.Decode(&config); err != nil {
		return fmt.Errorf("only hotbay provider starts this: %w", err)
	}
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	r := &relay{
		id: config.ID, log: slog.New(slog.NewTextHandler(os.Stderr, nil)),
		calls: make(chan wire.Call, backlog), outputs: make(chan output, backlog),
	}
	go func() {
		defer leave()
		r.readCalls(in)
	}()
	written := make(chan struct{})
	go func() {
		defer close(written)
		r.writeOutputs(os.Stdout)
	}()

	err := r.run(ctx, config)
	r.emit(output{End: err.Error(), UnknownID: errors.Is(err, ErrUnknownID)})
	select {
	case <-written:
	case <-time.After(time.Second):
	}
	return nil
}

func (r *relay) readCalls(in *json.Decoder) {
	for call := (wire.Call{}); in.Decode(&call) == nil; call = (wire.Call{}) {
		if call.Published == nil {
			r.calls <- call
		} else if timer, ok := r.unanswered.Load(string(call.Published.UUID.Value)); ok {
			timer.(*time.Timer).Reset(0) //nolint:forcetypeassert // it holds no other
		}
	}
}

func (r *relay) writeOutputs(out io.Writer) {
	for n := range r.outputs {
		_ = json.NewEncoder(out).Encode(n) // the provider may be dead
		if n.Event == nil {
			return
		}
	}
}

// emit never waits. What a stuck provider misses of an operation, the master asks for again.
func (r *relay) emit(n output) {
	select {
	case r.outputs <- n:
	default:
	}
}

// run returns why the subscription has ended, or never began.
func (r *relay) run(ctx context.Context, config Config) (err error) {
	if config.TLS != nil {
		if config.Agent.TLS, err = config.TLS.Client(); err != nil {
			return err
		}
	}
	if r.client, err = wire.NewClient(config.Agent); err != nil {
		return err
	}
	lock, err := flock.Acquire(ctx, config.Lock)
	if err != nil {
		return err
	}
	defer lock.Close()
	var disconnect context.CancelCauseFunc
	r.connected, disconnect = context.WithCancelCause(context.Background())
	defer disconnect(nil)
	// The file is empty after a graceful leave.
	left, err := lock.Stat()
	if err != nil {
		return err
	} else if err := r.awaitLastStream(ctx, left.Size() > 0); err != nil {
		return err
	} else if err := lock.Truncate(1); err != nil {
		return err
	} else if err := r.subscribe(ctx); err != nil {
		return err
	}
	defer r.stream.Close()
	go func() { disconnect(r.listen()) }()

	for leaving := ctx.Done(); ; {
		select {
		case call := <-r.calls:
			if err := r.send(ctx, call); err != nil && call.State != nil && ctx.Err() == nil {
				r.leave()
				return err
			}
		case <-leaving:
			if r.leave() {
				_ = lock.Truncate(0) // or the next one waits a little
			}
			return errLeft
		case <-r.connected.Done():
			return context.Cause(r.connected)
		}
	}
}

// awaitLastStream returns when subscribing cannot crash the agent.
func (r *relay) awaitLastStream(ctx context.Context, abrupt bool) error {
	if r.id.Value == "" {
		return nil
	}
	err := poll(ctx, func() (bool, error) {
		subscribed, err := r.client.Subscribed(ctx, r.id)
		return !subscribed, err
	})
	if err == nil && abrupt {
		safe := time.Now().Add(quarantine)
		return poll(ctx, func() (bool, error) { return time.Now().After(safe), nil })
	}
	return err
}

func (r *relay) subscribe(ctx context.Context) (err error) {
	// Until there is a total, no launch depends on the stream.
	streaming, abandon := context.WithCancelCause(r.connected)
	defer context.AfterFunc(ctx, func() { abandon(errLeft) })()
	if r.stream, err = r.client.Subscribe(streaming, wire.Info{ID: r.id, Type: "io.github.hotbay", Name: "devices"}); err != nil {
		return err
	}
	forgotten := func() bool {
		subscribed, err := r.client.Subscribed(ctx, r.id)
		return r.id.Value != "" && !subscribed && err == nil
	}
	first := make(chan output, 1)
	go func() {
		event, err := r.stream.Next()
		if err != nil {
			first <- output{End: err.Error()}
		} else {
			first <- output{Event: &event}
		}
	}()
	for {
		select {
		case n := <-first:
			if n.Event != nil && n.Event.Type == wire.EventSubscribed {
				r.id = n.Event.Subscribed.ProviderID
				r.emit(n)
				return nil
			} else if forgotten() {
				return ErrUnknownID
			}
			return fmt.Errorf("the agent has not taken the subscription: %s", n.End)
		case <-time.After(subscribeTimeout):
			if forgotten() {
				return ErrUnknownID
			}
		}
	}
}

// listen answers every PUBLISH_RESOURCES with OK, sooner or later. It is for the
// executor to fail a task whose device has gone.
func (r *relay) listen() error {
	for {
		event, err := r.stream.Next()
		if err != nil {
			return err
		}
		if event.Type == wire.EventPublish {
			id := event.Publish.UUID
			r.unanswered.Store(string(id.Value), time.AfterFunc(publishTimeout, sync.OnceFunc(func() {
				_ = r.send(r.connected, wire.Call{Type: wire.CallPublished, Published: &wire.Published{UUID: id, Status: wire.PublishedOK}}) // logged
				r.unanswered.Delete(string(id.Value))
			})))
		}
		r.emit(output{Event: &event})
	}
}

// send tries for as long as the stream lasts, since giving that up costs executors.
func (r *relay) send(ctx context.Context, call wire.Call) error {
	call.ProviderID = r.id
	return poll(ctx, func() (bool, error) {
		err := r.stream.Send(r.connected, call)
		if refusal, _ := errors.AsType[*wire.Refusal](err); refusal != nil && refusal.StatusCode < http.StatusInternalServerError {
			r.log.Error("the agent has refused a call", "error", err)
			return true, err
		}
		return err == nil, context.Cause(r.connected)
	})
}

// leave withdraws the resources, after which the agent drops every launch that
// has any. It then sees those through that the agent has already let in.
func (r *relay) leave() (gracefully bool) {
	ctx, cancel := context.WithTimeout(r.connected, leaveTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, r.stream.Close)() // which ends a call that hangs
	go func() {
		for call := range r.calls {
			if call.State == nil {
				_ = r.send(ctx, call) // the next provider repeats it
			}
		}
	}()

	_ = r.send(ctx, wire.Call{Type: wire.CallState, State: &wire.State{Version: mesos.UUID{Value: mesos.NewUUID()}}}) // logged
	// Where the agent cannot be asked, lingering has to do.
	_ = poll(ctx, func() (bool, error) {
		total, err := r.client.Total(ctx, r.id)
		return len(total) == 0, err
	})
	// A task that waits for its executor to start is published only then.
	_ = poll(ctx, func() (bool, error) {
		allocations, err := r.client.Allocations(ctx)
		return !slices.ContainsFunc(allocations, func(a wire.Allocation) bool { return a.State == mesos.TaskStaging }), err
	})
	quiet := time.Now().Add(linger)
	err := poll(ctx, func() (bool, error) {
		done := time.Now().After(quiet)
		for range r.unanswered.Range {
			done = false
		}
		return done, nil
	})
	return err == nil
}
