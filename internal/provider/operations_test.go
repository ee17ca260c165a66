package provider

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/devicemgr/glob"
	"github.com/hotbay/hotbay/internal/node"
	"github.com/hotbay/hotbay/mesos"
	wire "github.com/hotbay/hotbay/mesos/provider"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// harness is a session that has one card, "zero", and whose agent is the test.
type harness struct {
	*session
	t     *testing.T
	calls []string
}

func newHarness(t *testing.T) *harness {
	registry, err := devicemgr.Open(devicemgr.Options{RunDir: t.TempDir(), Reap: func(context.Context, string) error { return nil }})
	must(t, err)
	t.Cleanup(func() { must(t, registry.Close()) })
	registry.SetChain(t.Context(), devicemgr.Chain{Classes: map[string]devicemgr.Class{"card": {Source: glob.Pattern("/dev/zero")}}})
	registry.Settle(t.Context())
	store, err := openStore(t.Context(), t.TempDir())
	must(t, err)
	t.Cleanup(func() { must(t, store.lock.Close()) })

	k := &harness{t: t}
	k.session = &session{
		service: &service{Options: Options{Log: slog.New(slog.DiscardHandler)}, Node: &node.Node{Registry: registry}, store: store},
		agent:   mesos.AgentInfo{ID: mesos.ID{Value: "agent"}}, resend: backOff{first: time.Hour, last: time.Hour},
		send: func(call wire.Call) {
			if call.State != nil {
				k.calls = append(k.calls, fmt.Sprintf("%s with %d", text(call.State.Resources), len(call.State.Operations)))
			} else if status := call.OperationStatus.Status; status.UUID.Value == nil {
				k.calls = append(k.calls, string(status.State)+" once")
			} else {
				k.calls = append(k.calls, strings.TrimSpace(string(status.State)+" "+status.Message))
			}
		},
	}
	k.expect("card:{zero} with 0")
	return k
}

// expect lets the pause pass, and takes the calls so far by their beginnings.
func (k *harness) expect(want ...string) {
	k.t.Helper()
	k.throttle = throttle{noticed: time.Now().Add(-time.Hour)}
	if k.step(k.t.Context()); !slices.EqualFunc(k.calls, want, strings.HasPrefix) {
		k.t.Fatalf("got %q, want %q", k.calls, want)
	}
	k.calls = nil
}

func (k *harness) ask(op scheduler.Operation, version []byte) mesos.UUID {
	info, err := json.Marshal(op)
	must(k.t, err)
	id := mesos.UUID{Value: mesos.NewUUID()}
	k.apply(wire.Apply{OperationUUID: id, Info: info, Version: mesos.UUID{Value: version}})
	return id
}

func reserve(id string) scheduler.Operation {
	return scheduler.Operation{Type: scheduler.OperationReserve, Reserve: scheduler.Reserve{Resources: []mesos.Resource{reservedFor("lab", set(id))}}}
}

func TestAnOperationThatSucceedsRescindsNothing(t *testing.T) {
	k := newHarness(t)
	id := k.ask(reserve("zero"), k.version)
	k.expect("OPERATION_FINISHED")
	k.reconcile(wire.Reconcile{OperationUUIDs: []mesos.UUID{id, {Value: mesos.NewUUID()}}})
	k.expect("OPERATION_FINISHED", "OPERATION_DROPPED once")

	k.acknowledged(wire.Acknowledged{OperationUUID: id, StatusUUID: id})
	k.resend.at = time.Now()
	k.expect("OPERATION_FINISHED")
	k.acknowledged(wire.Acknowledged{OperationUUID: id, StatusUUID: k.store.Operations[0].Latest.UUID})
	k.resend.at = time.Now()
	k.expect()

	move := reserve("zero")
	move.Reserve = scheduler.Reserve{Source: move.Reserve.Resources, Resources: []mesos.Resource{reservedFor("ops", set("zero"))}}
	k.ask(move, k.version)
	k.mustSend = true
	k.expect("OPERATION_FINISHED", "card(ops):{zero} with 1")
}

func TestAnOperationThatFailsIsUndone(t *testing.T) {
	k := newHarness(t)
	k.ask(reserve("zero"), mesos.NewUUID())
	k.expect("card:{zero} with 1", "OPERATION_DROPPED the resources have changed")
	k.ask(reserve("other"), k.version)
	k.expect("OPERATION_FAILED the provider does not have", "card:{zero} with 2")
	k.ask(scheduler.Operation{Type: "CREATE_DISK"}, k.version)
	k.expect("OPERATION_FAILED hotbay provider takes only RESERVE and UNRESERVE, and not CREATE_DISK", "card:{zero} with 3")
	must(t, os.Mkdir(k.store.path()+".draft", 0o755))
	k.ask(reserve("zero"), k.version)
	k.expect("OPERATION_FAILED store the provider's state", "card:{zero} with 4")
}

func TestALaunchOvertakesAPoll(t *testing.T) {
	k := newHarness(t)
	k.send = func(wire.Call) {}
	k.handle(wire.Event{Type: wire.EventPublish, Publish: wire.Publish{Resources: []mesos.Resource{set("zero")}}})
	if must(t, k.takePoll(pollResult{agent: k.agent})); text(k.usage.all) != "card:{zero}" {
		t.Errorf("got %s", text(k.usage.all))
	}
}

func TestAStoredStateStaysReadable(t *testing.T) {
	golden, err := os.ReadFile("testdata/state-v1.json")
	must(t, err)
	for data, want := range map[string]string{
		string(golden):      "the-id card(lab):{a} OPERATION_FINISHED",
		string(golden[:40]): "is damaged",
		"{}":                "is damaged",
		`{"version":2}`:     "has version 2",
	} {
		dir := t.TempDir()
		must(t, os.Mkdir(filepath.Join(dir, "provider"), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, "provider/state.json"), []byte(data), 0o644))
		s, err := openStore(t.Context(), dir)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(s.IDs["s"].Value, " ", text(s.Reservations), " ", s.Operations[0].Latest.State)
			must(t, s.save(s.stored))
			must(t, s.lock.Close())
		}
		if again, _ := os.ReadFile(filepath.Join(dir, "provider/state.json")); !strings.Contains(got, want) || string(again) != data {
			t.Errorf("got %s, want %s; the file is now %s", got, want, again)
		}
	}
}
