package provider

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/provider"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// maxOperations bounds those that are kept for a framework that never acknowledges.
const maxOperations = 1000

var errOutdated = errors.New("the resources have changed since they were offered")

// apply carries an operation out, or refuses it, and stores that before it says so.
func (s *session) apply(event wire.Apply) {
	var info scheduler.Operation
	_ = json.Unmarshal(event.Info, &info) // what cannot be read converts nothing
	consumed, converted := info.Conversion()
	status := mesos.OperationStatus{
		OperationID: info.ID, State: mesos.OperationFinished, ConvertedResources: converted,
		UUID: mesos.UUID{Value: mesos.NewUUID()}, AgentID: s.agent.ID, ProviderID: s.id,
	}
	with := func(status mesos.OperationStatus) stored {
		next := s.store.stored
		next.Operations = append(slices.Clone(next.Operations[max(len(next.Operations)+1-maxOperations, 0):]), wire.Operation{
			UUID: event.OperationUUID, FrameworkID: event.FrameworkID, Info: event.Info, Latest: status, Statuses: []mesos.OperationStatus{status},
		})
		return next
	}

	consumed, converted = bare(consumed), bare(converted)
	left, err := s.check(event, info.Type, consumed)
	if err == nil {
		next := with(status)
		next.Reservations = next.Reservations.after(consumed, converted, left)
		if err = s.store.save(next); err == nil {
			s.sent = mesos.Add(left, converted)
		}
	}
	if err != nil {
		status.State, status.Message, status.ConvertedResources = mesos.OperationFailed, err.Error(), nil
		if errors.Is(err, errOutdated) {
			status.State = mesos.OperationDropped
		}
		// Mesos has not waited for the answer, and only a new state undoes what it did.
		s.store.stored = with(status)
		s.mustSend = true
		if errors.Is(err, errOutdated) && s.version != nil {
			// The master and the agent now differ, and a second try would crash the agent.
			s.sendState(s.inputs())
		}
		s.saveOrKeep(s.store.stored)
	}
	s.throttle.operated = time.Now()
	s.Log.Info("an operation has ended", "type", info.Type, "state", status.State, "message", status.Message)
	s.keep(s.inputs())
	s.sendStatus(s.store.Operations[len(s.store.Operations)-1])
	s.resend.reset()
}

// check returns the total without what an operation consumes.
func (s *session) check(event wire.Apply, kind scheduler.OperationType, consumed []mesos.Resource) ([]mesos.Resource, error) {
	switch left, within := mesos.Subtract(s.sent, consumed); {
	case !bytes.Equal(event.Version.Value, s.version):
		return nil, errOutdated
	case len(consumed) == 0:
		return nil, fmt.Errorf("hotbay provider takes only RESERVE and UNRESERVE, and not %.40s", kind)
	case mesos.Total(consumed, api.GuardResource) > 0:
		return nil, errors.New(api.GuardResource + " cannot be reserved, because every role needs it")
	case !within:
		return nil, errors.New("the provider does not have those resources")
	default:
		return left, nil
	}
}

// saveOrKeep is for a change whose loss does no harm.
func (s *session) saveOrKeep(next stored) {
	if err := s.store.save(next); err != nil {
		s.Log.Error("the state is only in memory", "error", err)
		s.store.stored = next
	}
}

func (s *session) sendStatus(op wire.Operation) {
	s.send(wire.Call{Type: wire.CallOperationStatus, OperationStatus: &wire.OperationStatus{
		OperationUUID: op.UUID, FrameworkID: op.FrameworkID, Status: op.Latest,
	}})
}

func (s *session) operation(id mesos.UUID) int {
	return slices.IndexFunc(s.store.Operations, func(op wire.Operation) bool { return bytes.Equal(op.UUID.Value, id.Value) })
}

func (s *session) acknowledged(event wire.Acknowledged) {
	if i := s.operation(event.OperationUUID); i >= 0 && bytes.Equal(s.store.Operations[i].Latest.UUID.Value, event.StatusUUID.Value) {
		next := s.store.stored
		next.Operations = slices.Delete(slices.Clone(next.Operations), i, i+1)
		s.saveOrKeep(next)
	}
}

// reconcile sends no uuid for an operation that never arrived. An agent that
// has no record of one either would not pass the acknowledgement on.
func (s *session) reconcile(event wire.Reconcile) {
	for _, id := range event.OperationUUIDs {
		op := wire.Operation{UUID: id, Latest: mesos.OperationStatus{State: mesos.OperationDropped, Message: "it never reached the provider", ProviderID: s.id}}
		if i := s.operation(id); i >= 0 {
			op = s.store.Operations[i]
		}
		s.sendStatus(op)
	}
}
