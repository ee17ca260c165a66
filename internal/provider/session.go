package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/internal/config"
	"github.com/hotbay/hotbay/internal/provider/internal/relay"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/provider"
)

// errCannotStore ends the provider: under an ID that is lost, the next one would
// offer again what tasks have.
var errCannotStore = errors.New("the provider cannot keep its id")

// session is one subscription. It belongs to one goroutine.
type session struct {
	*service
	send   func(wire.Call)
	offers config.Offers

	// id is zero until SUBSCRIBED.
	id mesos.ID
	// sent is the agent's total, with the operations since. version is nil until there is one.
	sent    []mesos.Resource
	version []byte
	// mustSend is true if a state must be sent although the total is the same.
	mustSend bool
	throttle throttle
	resend   backOff
	kept     devicemgr.Kept
	problems []api.Problem

	// agent has no id until it has first answered. Only a subscription proves that it has registered.
	agent mesos.AgentInfo
	usage usage
	poll  backOff
	// polled is nil unless a poll is under way. Its result is stale once a launch has come since.
	polled    chan pollResult
	pollStale bool
}

// pollResult is what the agent has said of itself and of its tasks.
type pollResult struct {
	agent mesos.AgentInfo
	usage usage
	err   error
}

// serve returns why the subscription has ended, which is never nil.
func (sv *service) serve(ctx context.Context, next relay.Config) error {
	stream, err := relay.Start(sv.RelayArgs, next)
	if err != nil {
		return err
	}
	s := &session{
		service: sv, send: stream.Send,
		resend: backOff{first: time.Second, last: 10 * time.Minute}, poll: backOff{first: 250 * time.Millisecond, last: 4 * time.Second},
	}
	defer context.AfterFunc(ctx, stream.Leave)()
	polling, stopPolling := context.WithCancel(ctx)
	defer stopPolling()

	var fault error
	for {
		var alarm <-chan time.Time
		_, changed := s.Registry.Snapshot()
		offers := s.Config.Current().Offers
		leaving := offers == nil || fault != nil
		if leaving {
			stream.Leave()
		} else {
			s.offers = *offers
		}
		if !leaving && s.id.Value != "" {
			if next := s.step(polling); !next.IsZero() {
				alarm = time.After(time.Until(next))
			}
		}
		select {
		case event, open := <-stream.Events():
			if !open {
				return cmp.Or(fault, stream.Wait())
			}
			s.handle(event)
		case result := <-s.polled:
			fault = s.takePoll(result)
		case <-changed:
		case <-s.edited:
		case <-alarm:
		}
	}
}

func (s *session) handle(event wire.Event) {
	switch event.Type {
	case wire.EventSubscribed:
		s.id = event.Subscribed.ProviderID
		s.poll.at = time.Now()
	case wire.EventPublish:
		// Executors hear of it before the task can start.
		s.usage.all = bare(event.Publish.Resources)
		s.pollStale = true
		s.keep(s.inputs())
		s.send(wire.Call{Type: wire.CallPublished, Published: &wire.Published{UUID: event.Publish.UUID}})
	case wire.EventApply:
		s.apply(event.Apply)
	case wire.EventAcknowledged:
		s.acknowledged(event.Acknowledged)
	case wire.EventReconcile:
		s.reconcile(event.Reconcile)
	}
}

func (s *session) inputs() inputs {
	report, _ := s.Registry.Snapshot()
	return inputs{s.offers, report, s.Slurm.Picks, s.agent.Resources, s.store.Reservations, s.usage}
}

// step does what is due, and returns when the next thing is, or zero.
func (s *session) step(ctx context.Context) (next time.Time) {
	now := time.Now()
	in := s.inputs()
	s.logProblems(in.problems())
	answered := s.agent.ID.Value != ""
	if answered && !in.needsPoll() {
		s.poll.reset()
	} else if s.poll.due(now) && s.polled == nil {
		s.startPoll(ctx)
	}
	if !answered {
		return s.poll.at
	}
	times := []time.Time{s.poll.at}
	if !s.keep(in) {
		times = append(times, now.Add(time.Second))
	}

	if s.version == nil {
		s.sendState(in)
	} else if !s.mustSend && same(in.total(), s.sent) {
		s.throttle.cancel()
	} else if due := s.throttle.due(now, s.offers.Interval); now.Before(due) {
		times = append(times, due)
	} else {
		s.sendState(in)
	}

	if len(s.store.Operations) == 0 {
		s.resend.reset()
	} else if s.resend.due(now) {
		for _, op := range s.store.Operations {
			s.sendStatus(op)
		}
	}
	for _, t := range append(times, s.resend.at) {
		if !t.IsZero() && (next.IsZero() || t.Before(next)) {
			next = t
		}
	}
	return next
}

func (s *session) sendState(in inputs) {
	s.sent, s.version = in.total(), mesos.NewUUID()
	s.mustSend = false
	s.throttle.send(time.Now(), s.offers.Interval)
	resources := slices.Clone(s.sent)
	var text []string
	for i, r := range resources {
		resources[i].ProviderID = s.id
		text = append(text, describe(r))
	}
	operations := slices.Clone(s.store.Operations)
	for i := range operations {
		operations[i].AgentID = s.agent.ID
	}
	s.send(wire.Call{Type: wire.CallState, State: &wire.State{
		Resources: resources, Operations: operations, Version: mesos.UUID{Value: s.version},
	}})
	s.Log.Info("the total has changed", "total", fmt.Sprintf("%.1000s", strings.Join(text, ";")))
}

// describe is close to the text of an agent's --resources.
func describe(r mesos.Resource) string {
	name := strings.TrimSuffix(r.Name+"("+r.ReservedFor()+")", "(*)")
	if r.Set != nil {
		return name + ":{" + strings.Join(r.Set.Item, ",") + "}"
	}
	return fmt.Sprintf("%s:%g", name, r.Amount())
}

// keep reports whether the executors are up to date.
func (s *session) keep(in inputs) bool {
	kept := in.kept()
	if !reflect.DeepEqual(kept, s.kept) {
		if err := s.Registry.Keep(context.Background(), kept); err != nil {
			s.Log.Error("cannot tell the executors what Mesos has allocated", "error", err)
			return false
		}
	}
	s.kept = kept
	return true
}

func (s *session) startPoll(ctx context.Context) {
	polled := make(chan pollResult, 1)
	s.polled, s.pollStale = polled, false
	go func(agent mesos.AgentInfo, id mesos.ID) {
		var agentErr error
		if agent.ID.Value == "" {
			agent, agentErr = s.client.Agent(ctx)
		}
		allocations, err := s.client.Allocations(ctx)
		polled <- pollResult{agent, usageOf(allocations, id), cmp.Or(agentErr, err)}
	}(s.agent, s.id)
}

func (s *session) takePoll(result pollResult) error {
	s.polled = nil
	if result.err != nil {
		if !errors.Is(result.err, context.Canceled) {
			s.Log.Warn("cannot tell what tasks have", "error", result.err)
		}
		return nil
	} else if s.pollStale {
		result.usage.all = s.usage.all
	}
	if s.agent.ID != result.agent.ID {
		s.Log.Info("subscribed", "agent", result.agent.Hostname, "id", s.id.Value)
		if err := s.store.adopt(result.agent.ID, s.id); err != nil {
			return fmt.Errorf("%w: %w", errCannotStore, err)
		}
	}
	s.agent, s.usage = result.agent, result.usage
	return nil
}

func (s *session) logProblems(problems []api.Problem) {
	for _, problem := range problems {
		if !slices.Contains(s.problems, problem) {
			s.Log.Warn("there is a problem", "source", problem.Source, "message", problem.Message)
		}
	}
	s.problems = problems
}
