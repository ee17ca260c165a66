package framework_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/bubble"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

var agentID = mesos.ID{Value: "agent"}

// script plays a master with one agent, by hand and on a fake clock.
type script struct {
	*framework.Fleet
	t *testing.T
	// executor and capacity are the latest that were launched.
	executor mesos.ExecutorInfo
	capacity string
	report   api.Report
}

func play(t *testing.T, test func(*script)) {
	t.Helper()
	bubble.Test(t, func(t *testing.T) {
		s := &script{t: t, report: api.Report{Version: 1, Epoch: "first"}}
		s.restart(framework.Executor{})
		s.offer(4)
		s.expect("ACCEPT capacity")
		s.full("a")
		s.expect("ACKNOWLEDGE", "MESSAGE describe")
		s.describe()
		test(s)
	})
}

func (s *script) restart(executor framework.Executor) {
	s.Fleet = framework.NewFleet(framework.Config{Executor: executor, Log: slog.New(slog.DiscardHandler)})
	s.Observe(scheduler.Event{Type: scheduler.EventSubscribed, Subscribed: scheduler.Subscribed{FrameworkID: mesos.ID{Value: "ours"}}})
	s.expect("RECONCILE", "REVIVE")
}

func (s *script) offer(cpus float64, more ...mesos.Resource) {
	offer := mesos.Offer{
		AgentID: agentID, Hostname: "node", AllocationInfo: mesos.AllocationInfo{Role: "*"},
		Resources: append(more, mesos.ScalarResource("cpus", cpus), mesos.ScalarResource("mem", 4096)),
	}
	if s.executor.Command != nil {
		offer.ExecutorIDs = []mesos.ID{s.executor.ExecutorID}
	}
	s.Observe(scheduler.Event{Type: scheduler.EventOffers, Offers: scheduler.Offers{Offers: []mesos.Offer{offer}}})
}

// update takes labels as KEY=VALUE.
func (s *script) update(task string, state mesos.TaskState, data []byte, labels ...string) {
	status := mesos.TaskStatus{TaskID: mesos.ID{Value: task}, AgentID: agentID, ExecutorID: s.executor.ExecutorID, State: state, Data: data, UUID: mesos.NewUUID()}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		status.Labels.Labels = append(status.Labels.Labels, mesos.Label{Key: key, Value: value})
	}
	s.Observe(scheduler.Event{Type: scheduler.EventUpdate, Update: mesos.Update{Status: status}})
}

// cards are ids, with =TASK after one that is claimed.
func (s *script) next(full bool, cards ...string) []byte {
	s.report.Generation++
	s.report.Full, s.report.Devices = full, nil
	for _, card := range cards {
		id, task, claimed := strings.Cut(card, "=")
		d := api.Device{ID: id, Class: "card", State: api.Free, Shares: 1}
		if claimed {
			d.State, d.Holders = api.Claimed, []api.Holder{{Framework: "ours", Task: task}}
		}
		s.report.Devices = append(s.report.Devices, d)
	}
	data, _ := json.Marshal(s.report)
	return data
}

func (s *script) full(cards ...string) {
	s.update(s.capacity, mesos.TaskRunning, s.next(true, cards...))
}
func (s *script) change(cards ...string) {
	s.update(s.capacity, mesos.TaskRunning, s.next(false, cards...))
}

func (s *script) describe() {
	resources, _ := json.Marshal(s.executor.Resources)
	data := fmt.Appendf(nil, `{"version":1,"type":"describe","resources":%s,"agent":{"hostname":"node","resources":[
		{"name":"cpus","scalar":{"value":4}},{"name":"mem","scalar":{"value":4096}},{"name":"cpus","scalar":{"value":9},"role":"other"}]}}`, resources)
	s.Observe(scheduler.Event{Type: scheduler.EventMessage, Message: scheduler.Message{AgentID: agentID, ExecutorID: s.executor.ExecutorID, Data: data}})
}

// flush names each call, and what it is about.
func (s *script) flush() (names []string) {
	for _, call := range s.Flush() {
		name := string(call.Type)
		switch call.Type {
		case scheduler.CallAccept:
			for _, task := range call.Accept.Operations[0].Launch.TaskInfos {
				if s.executor = *task.Executor; string(task.Data) == api.CapacitySpec {
					s.capacity = task.TaskID.Value
				}
				name += " " + task.TaskID.Value
			}
		case scheduler.CallKill:
			name += " " + call.Kill.TaskID.Value
		case scheduler.CallMessage:
			message, _ := api.ParseMessage(call.Message.Data)
			name += " " + string(message.Type)
		case scheduler.CallReconcile:
			for _, task := range call.Reconcile.Tasks {
				name += " " + task.TaskID.Value
			}
		}
		if s.capacity != "" {
			name = strings.ReplaceAll(name, s.capacity, "capacity")
		}
		names = append(names, name)
	}
	return slices.Compact(names)
}

func (s *script) expect(want ...string) {
	s.t.Helper()
	if got := s.flush(); !slices.Equal(got, want) {
		s.t.Fatalf("got the calls %q, want %q", got, want)
	}
	time.Sleep(100 * time.Millisecond)
}

func job(id string, cpus float64, cards int) framework.Task {
	task := framework.Task{ID: id, Spec: api.Spec{Command: []string{"true"}}, Need: framework.Need{Amounts: map[string]float64{"cpus": cpus, "mem": 1}}, Earmark: true}
	if cards > 0 {
		task.Spec.Devices = []api.Request{{Class: "card", Count: &cards}}
	}
	return task
}

func (s *script) places(task framework.Task) {
	s.t.Helper()
	if _, err := s.Place(task); err != nil {
		s.t.Fatalf("%s: %v", task.ID, err)
	}
}

func (s *script) waits(task framework.Task, reason string) {
	s.t.Helper()
	_, err := s.Place(task)
	if wait, _ := errors.AsType[*framework.Wait](err); wait == nil || !strings.Contains(wait.Reason, reason) || wait.Unmet != strings.Contains(wait.Reason, "no agent could") {
		s.t.Fatalf("%s: got %v, want a wait with %q", task.ID, err, reason)
	}
}

func TestACardIsNotHandedOutTwiceWhileReportsLag(t *testing.T) {
	play(t, func(s *script) {
		s.change("b")
		s.offer(3.89)
		s.places(job("one", 1, 1))
		s.places(job("two", 1, 1))
		s.waits(job("three", 1, 1), "task one is starting on it")
		s.expect("ACKNOWLEDGE", "ACCEPT one two")

		s.update("one", mesos.TaskRunning, nil, "hotbay.devices=b") // not the one that was foreseen
		s.update("two", mesos.TaskRunning, nil, "hotbay.devices=a")
		s.change("b=one")
		s.offer(1.89)
		s.waits(job("three", 1, 1), "task two is starting on it")
		s.expect("ACKNOWLEDGE", "DECLINE")

		s.update("two", mesos.TaskFinished, nil)
		s.waits(job("three", 1, 1), "about to offer")
		s.expect("ACKNOWLEDGE", "REVIVE")
		s.offer(2.89)
		s.places(job("three", 1, 1))
	})
}

func TestOffersAreRevivedOnlyWhenThatHelps(t *testing.T) {
	play(t, func(s *script) {
		for range 100 {
			s.waits(job("pair", 1, 2), "no agent could run it even when idle: on node, 2 of class card wanted")
			s.waits(job("wide", 3.9, 0), "3.9 cpus wanted, and it has 3.89 for tasks")
			s.expect()
		}
		s.change("b")
		s.waits(job("pair", 1, 2), "about to offer")
		s.expect("ACKNOWLEDGE", "REVIVE")
		s.waits(job("pair", 1, 2), "has not offered it yet") // another framework may have it
		s.expect()
	})
}

func TestAnIdleFleetSuppressesOffersAndLooksForNewAgents(t *testing.T) {
	play(t, func(s *script) {
		time.Sleep(5 * time.Second)
		s.expect("SUPPRESS")
		time.Sleep(time.Minute)
		s.expect("REVIVE")
		time.Sleep(5 * time.Second)
		s.expect("SUPPRESS")
		s.waits(job("pair", 1, 2), "no agent could")
		s.expect("REVIVE")
	})
}

func TestAStaleReportIsNotUsedUntilAFullOne(t *testing.T) {
	for name, makeStale := range map[string]func(*script){
		"a gap":       func(s *script) { s.report.Generation++; s.change("b") },
		"a new epoch": func(s *script) { s.report.Epoch = "second"; s.change("b") },
		"a lost race": func(s *script) { s.update("other", mesos.TaskDropped, nil, "hotbay.cause=device-unavailable") },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *script) {
				time.Sleep(time.Second)
				repeat := s.next(true, "a")
				s.update(s.capacity, mesos.TaskRunning, repeat)
				makeStale(s)
				s.expect("ACKNOWLEDGE", "MESSAGE resync")
				s.update(s.capacity, mesos.TaskRunning, repeat)
				s.offer(3.89)
				s.waits(job("one", 1, 1), "yet to report")
				time.Sleep(time.Second)
				s.expect("ACKNOWLEDGE", "DECLINE", "MESSAGE resync")
				s.full("a")
				s.offer(3.89)
				s.places(job("one", 1, 1))
			})
		})
	}
}

func TestRotationKeepsTheExecutorAndPaysForItOnce(t *testing.T) {
	play(t, func(s *script) {
		before := s.executor
		s.update(s.capacity, mesos.TaskFinished, nil, "hotbay.cause=rotated")
		s.expect("ACKNOWLEDGE", "REVIVE")
		s.offer(0.01)
		if s.expect("ACCEPT capacity"); !reflect.DeepEqual(s.executor, before) {
			t.Errorf("got %+v, want %+v", s.executor, before)
		}
	})
}

func TestAFailingExecutorIsTriedLessAndLessOften(t *testing.T) {
	play(t, func(s *script) {
		launches, ids := 0, map[mesos.ID]bool{}
		for start := time.Now(); time.Since(start) < 10*time.Minute; time.Sleep(250 * time.Millisecond) {
			if ids[s.executor.ExecutorID] = true; s.executor.Command != nil {
				s.update(s.capacity, mesos.TaskFailed, nil)
				s.executor = mesos.ExecutorInfo{}
			}
			if s.offer(4); slices.Contains(s.flush(), "ACCEPT capacity") {
				launches++
			}
		}
		if launches < 10 || launches > 20 || len(ids) < launches {
			t.Errorf("got %d launches under %d ids", launches, len(ids))
		}
		s.waits(job("one", 1, 0), "its capacity task ended as TASK_FAILED")
	})
}

func TestAfterAFailoverTheExecutorInfoIsRepeated(t *testing.T) {
	play(t, func(s *script) {
		s.executor.Resources[0].Role = "from another offer"
		before := s.executor
		s.restart(framework.Executor{})
		s.offer(3.89)
		s.waits(job("one", 1, 1), "yet to report")
		s.expect("DECLINE", "MESSAGE describe")
		s.update(s.capacity, mesos.TaskRunning, nil)
		s.describe()
		s.full("a")
		s.offer(3.89)
		s.places(job("one", 1, 1))
		if s.expect("ACKNOWLEDGE", "ACCEPT one"); !reflect.DeepEqual(s.executor, before) {
			t.Errorf("got %+v, want %+v", s.executor, before)
		}
	})
}

func TestAnExecutorThatWillNotDoIsReplaced(t *testing.T) {
	for name, executor := range map[string]framework.Executor{"out of date": {Version: "next"}, "silent": {}} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *script) {
				before := s.executor.ExecutorID
				s.restart(executor)
				s.update(s.capacity, mesos.TaskRunning, nil)
				calls := s.flush()
				time.Sleep(31 * time.Second)
				if calls = append(calls, s.flush()...); !slices.Contains(calls, "KILL capacity") {
					t.Errorf("got %q", calls)
				}
				if s.offer(3.89); !slices.Contains(s.flush(), "ACCEPT capacity") || s.executor.ExecutorID == before {
					t.Errorf("the executor is still %v", before)
				}
			})
		})
	}
}

func TestALostAgentIsForgotten(t *testing.T) {
	play(t, func(s *script) {
		s.Observe(scheduler.Event{Type: scheduler.EventFailure, Failure: scheduler.Failure{AgentID: agentID}})
		s.update(s.capacity, mesos.TaskLost, nil)
		if s.waits(job("one", 1, 1), "no agent yet"); len(s.Agents()) != 0 {
			t.Errorf("got %+v", s.Agents())
		}
	})
}

func TestARescindedOfferIsNotUsed(t *testing.T) {
	play(t, func(s *script) {
		s.offer(3.89)
		s.Observe(scheduler.Event{Type: scheduler.EventRescind})
		s.waits(job("one", 1, 1), "offer")
		s.expect("REVIVE")
	})
}

func TestKillsAndReconciliationsAreRepeated(t *testing.T) {
	play(t, func(s *script) {
		s.Resume(job("old", 1, 0), agentID)
		s.expect("RECONCILE old")
		s.update("old", mesos.TaskRunning, nil)
		s.Interrupt("old")
		s.expect("ACKNOWLEDGE", "MESSAGE interrupt", "KILL old")
		s.expect()
		time.Sleep(10 * time.Second)
		s.expect("MESSAGE interrupt", "KILL old", "SUPPRESS")

		// An answer to RECONCILE has no exit status, so the real update is awaited.
		status := mesos.TaskStatus{TaskID: mesos.ID{Value: "old"}, ExecutorID: s.executor.ExecutorID, State: mesos.TaskKilled, Reason: mesos.ReasonReconciliation}
		if _, passed := s.Observe(scheduler.Event{Type: scheduler.EventUpdate, Update: mesos.Update{Status: status}}); passed {
			t.Error("it was passed on")
		}
		s.update("old", mesos.TaskKilled, nil)
		time.Sleep(10 * time.Second)
		s.expect("ACKNOWLEDGE")
	})
}

func TestAnUnknownTaskIsGoneOnlyIfItsAgentIsKnown(t *testing.T) {
	play(t, func(s *script) {
		s.restart(framework.Executor{})
		for _, want := range []mesos.TaskState{mesos.TaskUnreachable, mesos.TaskGone} {
			unknown := mesos.TaskStatus{TaskID: mesos.ID{Value: "old"}, AgentID: agentID, State: mesos.TaskUnknown, Reason: mesos.ReasonReconciliation}
			if got, _ := s.Observe(scheduler.Event{Type: scheduler.EventUpdate, Update: mesos.Update{Status: unknown}}); got.State != want {
				t.Errorf("got %s, want %s", got.State, want)
			}
			s.offer(1)
		}
	})
}

func TestOffersOfOneAgentAreUsedTogether(t *testing.T) {
	play(t, func(s *script) {
		s.offer(2)
		s.offer(1.89)
		s.places(job("large", 3, 0))
	})
}

func TestALaterBackfillReservationAddsToAnEarlierOne(t *testing.T) {
	play(t, func(s *script) {
		s.offer(3.89)
		s.places(job("running", 1, 1))
		first, second, last := job("first", 0.1, 1), job("second", 3, 0), job("last", 0.1, 0)
		first.Need.Amounts["mem"], last.Need.Amounts["mem"] = 4000, 200
		s.waits(first, "task running is starting")
		s.waits(second, "3 cpus wanted")
		s.waits(last, "earmarked")
	})
}

func TestABackfillReservationCountsOnlyOnOurOwnTasks(t *testing.T) {
	play(t, func(s *script) {
		s.offer(2) // another framework has the rest
		s.waits(job("large", 3, 0), "3 cpus wanted, 2 free")
		s.places(job("small", 1, 0))
		s.expect("ACCEPT small")

		s.offer(2.5)
		s.waits(job("large", 3, 0), "3 cpus wanted, 2.5 free")
		s.waits(job("later", 1, 0), "earmarked")
		s.expect("DECLINE")
	})
}

// BenchmarkRound has 500 full agents of eight cards, and 100 requests that wait.
func BenchmarkRound(b *testing.B) {
	s := &script{report: api.Report{Version: 1}, Fleet: framework.NewFleet(framework.Config{Log: slog.New(slog.DiscardHandler)})}
	s.Observe(scheduler.Event{Type: scheduler.EventSubscribed, Subscribed: scheduler.Subscribed{FrameworkID: mesos.ID{Value: "ours"}}})
	defer func(id mesos.ID) { agentID = id }(agentID)
	for i := range 500 {
		agentID, s.executor = mesos.ID{Value: fmt.Sprint(i)}, mesos.ExecutorInfo{}
		s.offer(4)
		s.flush()
		s.full(strings.Fields("a b c d e f g h")...)
		s.describe()
		s.offer(3.89)
		for j := range 8 {
			if _, err := s.Place(job(fmt.Sprint(i, "-", j), 0.1, 1)); err != nil {
				b.Fatal(err)
			}
		}
		s.flush()
	}
	for b.Loop() {
		for i := range 100 {
			task := job("waiting", 1, 1)
			task.Need.Amounts["mem"] += float64(i)
			_, _ = s.Place(task)
		}
		s.Flush()
	}
}

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		state   mesos.TaskState
		reason  mesos.Reason
		cause   api.Cause
		started bool
		want    framework.Outcome
	}{
		{mesos.TaskUnreachable, mesos.ReasonReconciliation, "", false, framework.Pending},
		{mesos.TaskDropped, mesos.ReasonInvalidOffers, "", false, framework.Unlaunched},
		{mesos.TaskDropped, mesos.ReasonAgentRestarted, "", false, framework.Unlaunched},
		{mesos.TaskDropped, mesos.ReasonExecutorTerminated, "", false, framework.Unlaunched},
		{mesos.TaskDropped, mesos.ReasonAgentDraining, "", false, framework.Unlaunched},
		{mesos.TaskDropped, mesos.ReasonReconciliation, "", true, framework.Disrupted},
		{mesos.TaskFailed, "", api.CauseOutputLimit, true, framework.Done},
		{mesos.TaskGone, mesos.ReasonReconciliation, "", false, framework.Unlaunched},
		{mesos.TaskGoneByOperator, mesos.ReasonReconciliation, "", false, framework.Disrupted},
		{mesos.TaskGone, mesos.ReasonReconciliation, "", true, framework.Disrupted},
		{mesos.TaskDropped, "", api.CauseDeviceUnavailable, false, framework.Disrupted},
		{mesos.TaskFailed, "", api.CauseDeviceRemoved, true, framework.Disrupted},
		{mesos.TaskFailed, mesos.ReasonExecutorTerminated, "", true, framework.Disrupted},
		{mesos.TaskKilled, mesos.ReasonAgentDraining, api.CauseKilled, true, framework.Disrupted},
		{mesos.TaskError, mesos.ReasonTaskInvalid, "", false, framework.Disrupted},
		{mesos.TaskError, mesos.ReasonTaskUnauthorized, "", false, framework.Done},
		{mesos.TaskError, mesos.ReasonTaskInvalid, api.CauseUnknownUser, false, framework.Done},
		{mesos.TaskKilled, "", api.CauseKilled, true, framework.Done},
		{mesos.TaskFailed, "", api.CauseExited, true, framework.Done},
		{mesos.TaskFailed, "", "a later cause", true, framework.Done},
	} {
		status := mesos.TaskStatus{State: c.state, Reason: c.reason, Labels: mesos.Labels{Labels: []mesos.Label{{Key: api.CauseLabel, Value: string(c.cause)}}}}
		if got := framework.Judge(status, c.started); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
