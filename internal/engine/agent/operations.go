package agent

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/provider"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// OperationUpdate is the status of an operation that has an ID.
type OperationUpdate struct {
	Framework mesos.ID              `json:"framework"`
	Status    mesos.OperationStatus `json:"status"`
}

func (p *providers) apply(framework mesos.ID, op scheduler.Operation, version string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.current
	if s == nil {
		p.crash("%s came while the provider was away", op.Type)
		return
	}
	consumed, converted := op.Conversion()
	left, within := mesos.Subtract(s.total, unallocated(consumed))
	if !within {
		p.crash("%s came for resources that the provider has withdrawn", op.Type)
		return
	}
	s.total = mesos.Add(left, unallocated(converted))
	info := encode(op)
	id := mesos.UUID{Value: mesos.NewUUID()}
	s.operations[string(id.Value)] = &provider.Operation{UUID: id, FrameworkID: framework, Info: info, Latest: mesos.OperationStatus{State: mesos.OperationPending}}
	s.send(provider.Event{Type: provider.EventApply, Apply: provider.Apply{
		OperationUUID: id, FrameworkID: framework, Info: info, Version: mesos.UUID{Value: []byte(version)},
	}})
}

func unallocated(resources []mesos.Resource) []mesos.Resource {
	resources = slices.Clone(resources)
	for i := range resources {
		resources[i].AllocationInfo = mesos.AllocationInfo{}
	}
	return resources
}

func (p *providers) acknowledge(status []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil {
		p.current.acknowledge(status)
	}
}

func (s *subscriber) acknowledge(status []byte) {
	for id, op := range s.operations {
		if status != nil && bytes.Equal(op.Latest.UUID.Value, status) {
			s.send(provider.Event{Type: provider.EventAcknowledged, Acknowledged: provider.Acknowledged{OperationUUID: op.UUID, StatusUUID: op.Latest.UUID}})
			delete(s.operations, id)
		}
	}
}

// setOperations does what a master does with the operations of a new state.
func (p *providers) setOperations(listed []provider.Operation) {
	s := p.current
	var missing []mesos.UUID
	for _, op := range s.operations {
		if !slices.ContainsFunc(listed, func(other provider.Operation) bool { return bytes.Equal(other.UUID.Value, op.UUID.Value) }) {
			missing = append(missing, op.UUID)
		}
	}
	if missing != nil {
		s.send(provider.Event{Type: provider.EventReconcile, Reconcile: provider.Reconcile{OperationUUIDs: missing}})
	}
	for _, op := range listed {
		if known := s.operations[string(op.UUID.Value)] != nil; !known && s.version != nil && op.Latest.State == mesos.OperationPending {
			p.crash("the provider listed a pending operation that the master does not know")
		} else if !known && op.AgentID.Value == "" {
			p.crash("the provider listed an operation that has no agent_id")
		} else if !known {
			s.operations[string(op.UUID.Value)] = &op
		}
	}
}

// updateOperation returns what the framework is to hear, or nil. The master
// acknowledges for one that has not asked.
func (s *subscriber) updateOperation(update provider.OperationStatus) *OperationUpdate {
	op := s.operations[string(update.OperationUUID.Value)]
	if op == nil {
		return nil
	}
	var info scheduler.Operation
	_ = json.Unmarshal(op.Info, &info) // one that cannot be read has no ID
	op.Latest = update.Status
	if op.Latest.UUID.Value == nil {
		delete(s.operations, string(op.UUID.Value))
	}
	if info.ID.Value == "" {
		s.acknowledge(op.Latest.UUID.Value)
		return nil
	}
	update.Status.OperationID = info.ID
	return &OperationUpdate{op.FrameworkID, update.Status}
}
