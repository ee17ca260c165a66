package framework_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

func cardSet(ids ...string) mesos.Resource {
	return mesos.Resource{Name: "card", Type: mesos.TypeSet, Set: &mesos.Set{Item: ids}}
}

// provide offers one cpu of the agent's own, the guard, and those resources.
func (s *script) provide(provided ...mesos.Resource) {
	provided = append(provided, mesos.ScalarResource(api.GuardResource, 1))
	for i := range provided {
		provided[i].ProviderID.Value = "provider"
	}
	s.offer(1, provided...)
}

// launches ends a round, and compares what each task has from the provider.
func (s *script) launches(want ...string) {
	s.t.Helper()
	var got []string
	for _, call := range s.Flush() {
		if call.Type != scheduler.CallAccept {
			continue
		}
		for _, task := range call.Accept.Operations[0].Launch.TaskInfos {
			words := []string{task.TaskID.Value}
			if s.executor = *task.Executor; string(task.Data) == api.CapacitySpec {
				s.capacity, words[0] = task.TaskID.Value, "capacity"
			}
			for _, r := range slices.Concat(task.Resources, task.Executor.Resources) {
				if r.ProviderID.Value != "" && r.Set != nil {
					words = append(words, strings.Join(r.Set.Item, ","))
				} else if r.ProviderID.Value != "" {
					words = append(words, fmt.Sprint(strings.TrimPrefix(r.Name, "hotbay."), ":", r.Amount()))
				}
			}
			got = append(got, strings.Join(words, " "))
		}
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("got %q, want %q", got, want)
	}
}

// edit sends a full report with those cards, as edit leaves it.
func (s *script) edit(edit func(*api.Report), cards ...string) {
	s.next(true, cards...)
	edit(&s.report)
	data, _ := json.Marshal(s.report)
	s.update(s.capacity, mesos.TaskRunning, data)
}

func TestALaunchIsGuardedIfItNeedsToBe(t *testing.T) {
	play(t, func(s *script) {
		s.change("b", "c")
		s.provide(cardSet("b"))
		s.places(job("before", 0.1, 0))
		s.places(job("carded", 0.1, 1))
		s.waits(job("second", 0.1, 1), "it has not been offered")
		s.places(job("after", 0.1, 0))
		s.launches("before", "carded b guard:0.001", "after guard:0.001")

		s.offer(1)
		s.waits(job("plain", 0.1, 0), "what its provider has")
		s.update("carded", mesos.TaskFinished, nil)
		s.update("after", mesos.TaskFinished, nil)
		s.places(job("plain", 0.1, 0))
		s.waits(job("second", 0.1, 1), "what its provider has")
		s.launches("plain")
	})
}

func TestTasksGetANewExecutorWhileTheProviderIsAway(t *testing.T) {
	play(t, func(s *script) {
		s.change("b")
		s.provide(cardSet("a", "b"))
		s.places(job("steady", 0.1, 1))
		s.launches("steady a guard:0.001")
		old := s.executor.ExecutorID
		s.update("steady", mesos.TaskRunning, nil)

		s.update(s.capacity, mesos.TaskFinished, nil)
		s.offer(1)
		s.launches()
		time.Sleep(5 * time.Second)
		s.offer(1)
		if s.launches("capacity"); s.executor.ExecutorID == old {
			t.Fatal("it has kept the executor")
		}
		s.report.Epoch = "second"
		s.full("a=steady", "b")
		s.offer(1)
		s.places(job("next", 0.1, 1))
		s.launches("next")
	})
}

func TestAfterAFailoverAnyTaskMayHaveAProvidersResources(t *testing.T) {
	play(t, func(s *script) {
		s.restart(framework.Executor{})
		s.update("earlier", mesos.TaskRunning, nil)
		s.full("a")
		data, _ := json.Marshal(api.Description{Version: 1, Type: api.MessageDescribe, Resources: []byte("[]"), Agent: []byte("{}"), Offers: true})
		s.Observe(scheduler.Event{Type: scheduler.EventMessage, Message: scheduler.Message{AgentID: agentID, ExecutorID: s.executor.ExecutorID, Data: data}})
		s.provide()
		s.places(job("plain", 0.1, 0))
		s.launches("plain guard:0.001")
	})
}

func TestReservedDevicesComeFirstAndNumbersAreCounted(t *testing.T) {
	play(t, func(s *script) {
		s.edit(func(r *api.Report) { r.Devices[1].State, r.Devices[2].State = api.Mesos, api.Mesos }, "a", "ours", "theirs")
		ours := cardSet("ours")
		ours.Reservations = []mesos.Reservation{{Type: mesos.ReservationDynamic, Role: "lab"}}
		s.provide(cardSet("a"), ours)
		s.waits(job("all", 0.1, 3), "theirs: it is mesos")
		s.places(job("one", 0.1, 1))
		s.launches("one ours guard:0.001")

		s.full("a", "b", "c", "ours=one")
		s.provide(mesos.ScalarResource("card", 2))
		three := job("three", 0.1, 3)
		three.Earmark = false
		s.waits(three, "3 card wanted, 2 free")
		s.places(job("two", 0.1, 2))
		s.launches("two card:2 guard:0.001")
	})
}

func TestAReservedCardNeedsNoOtherGuard(t *testing.T) {
	play(t, func(s *script) {
		s.edit(func(r *api.Report) { r.Devices[0].State = api.Mesos }, "a")
		card := cardSet("a")
		card.ProviderID.Value = "provider"
		for range 2 { // another framework sits on the rest
			time.Sleep(5 * time.Second)
			s.launches()
			s.offer(1, card)
		}
		s.places(job("one", 0.1, 1))
		s.launches("one a")
	})
}

func TestSlurmsShareIsTakenOffOnce(t *testing.T) {
	play(t, func(s *script) {
		s.edit(func(r *api.Report) {
			r.Resources = map[string]api.Amount{"cpus": {Value: 16}}
			r.Slurm = &api.SlurmLoad{Node: &api.SlurmNode{Held: api.SlurmShare{CPUs: 6}}, Partitions: []api.SlurmPartition{{Name: "main"}}}
		})
		s.provide(mesos.ScalarResource("cpus", 6), mesos.ScalarResource("slurm.main.cpus", 5), mesos.ScalarResource("slurm.main.gpu", 4))
		s.waits(job("huge", 17, 0), "no agent could run it even when idle: on node, 17 cpus wanted, and it has 16")
		s.places(job("wide", 6, 0))
		for _, id := range []string{"batch", "queued"} {
			task := job(id, 0.1, 0)
			task.Spec.Slurm = &api.SlurmJob{Partition: "main", Nodes: 2, CPUs: 2, GRES: []string{"gpu:2"}}
			s.places(task)
		}
		s.launches("wide cpus:6 guard:0.001", "batch slurm.main.cpus:4 slurm.main.gpu:4 guard:0.001", "queued guard:0.001")
	})
}
