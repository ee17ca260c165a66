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
	// owed is true if a state must be sent although the total is the same.
	owed     bool
	pace     pace
	resend   backOff
	kept     devicemgr.Kept
	problems []api.Problem

	// agent has no id until it has first answered. Only a subscription proves that it has registered.
	agent mesos.AgentInfo
	usage usage
	ask   backOff
	// answers is nil unless a question is on its way. A launch since overtakes it.
	answers   chan answer
	overtaken bool
}

type answer struct {
	agent mesos.AgentInfo
	usage usage
	err   error
}

// serve returns why the subscription has ended, which is never nil.
func (sv *service) serve(ctx context.Context, order relay.Order) error {
	stream, err := relay.Start(sv.RelayArgs, order)
	if err != nil {
		return err
	}
	s := &session{
		service: sv, send: stream.Send,
		resend: backOff{first: time.Second, last: 10 * time.Minute}, ask: backOff{first: 250 * time.Millisecond, last: 4 * time.Second},
	}
	defer context.AfterFunc(ctx, stream.Leave)()
	asking, stopAsking := context.WithCancel(ctx)
	defer stopAsking()

	var fault error
	for {
		var alarm <-chan time.Time
		_, changed := s.Registry.Snapshot()
		if offers := s.Config.Current().Offers; offers == nil || fault != nil {
			stream.Leave()
		} else if s.offers = *offers; s.id.Value != "" {
			if next := s.step(asking); !next.IsZero() {
				alarm = time.After(time.Until(next))
			}
		}
		select {
		case event, open := <-stream.Events():
			if !open {
				return cmp.Or(fault, stream.Wait())
			}
			s.handle(event)
		case a := <-s.answers:
			fault = s.takeAnswer(a)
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
		s.ask.at = time.Now()
	case wire.EventPublish:
		// Executors hear of it before the task can start.
		s.usage.all, s.overtaken = bare(event.Publish.Resources), true
		s.keep(s.picture())
		s.send(wire.Call{Type: wire.CallPublished, Published: &wire.Published{UUID: event.Publish.UUID}})
	case wire.EventApply:
		s.apply(event.Apply)
	case wire.EventAcknowledged:
		s.acknowledged(event.Acknowledged)
	case wire.EventReconcile:
		s.reconcile(event.Reconcile)
	}
}

func (s *session) picture() picture {
	report, _ := s.Registry.Snapshot()
	return picture{s.offers, report, s.Slurm.Picks, s.agent.Resources, s.store.Reservations, s.usage}
}

// step does what is due, and returns when the next thing is, or zero.
func (s *session) step(ctx context.Context) (next time.Time) {
	now, p := time.Now(), s.picture()
	s.logProblems(p.problems())
	answered := s.agent.ID.Value != ""
	if answered && !p.usageInDoubt() {
		s.ask.reset()
	} else if s.ask.due(now) && s.answers == nil {
		s.askForUsage(ctx)
	}
	if !answered {
		return s.ask.at
	}
	times := []time.Time{s.ask.at}
	if !s.keep(p) {
		times = append(times, now.Add(time.Second))
	}

	if s.version == nil {
		s.sendState(p)
	} else if !s.owed && same(p.total(), s.sent) {
		s.pace.undone()
	} else if due := s.pace.due(now, s.offers.Interval); now.Before(due) {
		times = append(times, due)
	} else {
		s.sendState(p)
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

func (s *session) sendState(p picture) {
	s.sent, s.version, s.owed = p.total(), mesos.NewUUID(), false
	s.pace.send(time.Now(), s.offers.Interval)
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
func (s *session) keep(p picture) bool {
	kept := p.kept()
	if !reflect.DeepEqual(kept, s.kept) {
		if err := s.Registry.Keep(context.Background(), kept); err != nil {
			s.Log.Error("cannot tell the executors what Mesos has allocated", "error", err)
			return false
		}
	}
	s.kept = kept
	return true
}

func (s *session) askForUsage(ctx context.Context) {
	answers, id, a := make(chan answer, 1), s.id, answer{agent: s.agent}
	s.answers, s.overtaken = answers, false
	go func() {
		if a.agent.ID.Value == "" {
			a.agent, a.err = s.client.Agent(ctx)
		}
		allocations, err := s.client.Allocations(ctx)
		answers <- answer{a.agent, usageOf(allocations, id), cmp.Or(a.err, err)}
	}()
}

func (s *session) takeAnswer(a answer) error {
	if s.answers = nil; a.err != nil {
		if !errors.Is(a.err, context.Canceled) {
			s.Log.Warn("cannot tell what tasks have", "error", a.err)
		}
		return nil
	} else if s.overtaken {
		a.usage.all = s.usage.all
	}
	if s.agent.ID != a.agent.ID {
		s.Log.Info("subscribed", "agent", a.agent.Hostname, "id", s.id.Value)
		if err := s.store.adopt(a.agent.ID, s.id); err != nil {
			return fmt.Errorf("%w: %w", errCannotStore, err)
		}
	}
	s.agent, s.usage = a.agent, a.usage
	return nil
}

func (s *session) logProblems(problems []api.Problem) {
	for _, p := range problems {
		if !slices.Contains(s.problems, p) {
			s.Log.Warn("there is a problem", "source", p.Source, "message", p.Message)
		}
	}
	s.problems = problems
}
