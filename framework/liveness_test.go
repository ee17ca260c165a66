package framework_test

import (
	"slices"
	"testing"
	"time"

	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/mesos"
	"github.com/hotbay/hotbay/mesos/scheduler"
)

// pass has rounds for that long. An executor that is alive answers each probe.
func (s *script) pass(d time.Duration, alive bool) (calls []string) {
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(250 * time.Millisecond) {
		round := s.flush()
		if alive && slices.Contains(round, "MESSAGE describe") {
			s.describe()
		}
		calls = append(calls, round...)
	}
	return calls
}

// reconciled gives the master's word on a task, and returns what the fleet makes of it.
func (s *script) reconciled(task string, executor mesos.ID, state mesos.TaskState) mesos.TaskState {
	status, _ := s.Observe(scheduler.Event{Type: scheduler.EventUpdate, Update: mesos.Update{Status: mesos.TaskStatus{
		TaskID: mesos.ID{Value: task}, AgentID: agentID, ExecutorID: executor, State: state, Source: mesos.SourceMaster, Reason: mesos.ReasonReconciliation,
	}}})
	return status.State
}

func TestAFrozenExecutorTakesNoTaskWithin30Seconds(t *testing.T) {
	for state, overdue := range map[mesos.TaskState]func(*script){
		mesos.TaskStaging: func(*script) {},
		mesos.TaskRunning: func(s *script) {
			s.update("stuck", mesos.TaskRunning, nil)
			s.Kill("stuck")
		},
	} {
		play(t, func(s *script) {
			s.launched(job("stuck", 1, 0))
			overdue(s)
			s.pass(30*time.Second, false)
			s.offer(2.89)
			s.waits(job("next", 1, 0), "on node, its executor does not answer")
			if got := s.reconciled("stuck", s.executor.ExecutorID, state); got != mesos.TaskUnreachable {
				t.Errorf("its task is %s", got)
			}

			s.pass(2*time.Second, true)
			s.launched(job("next", 1, 0))
			if got := s.reconciled("stuck", s.executor.ExecutorID, state); got != state {
				t.Errorf("after the thaw, its task is %s", got)
			}
		})
	}
}

func TestASlowLaunchIsNoFrozenExecutor(t *testing.T) {
	play(t, func(s *script) {
		s.launched(job("slow", 1, 0))
		s.pass(5*time.Minute, true)
		if problem := s.Agents()[0].Problem; problem != "" {
			t.Errorf("got %q", problem)
		}
		s.update("slow", mesos.TaskRunning, nil)
		if calls := s.pass(time.Minute, true); slices.Contains(calls, "MESSAGE describe") {
			t.Errorf("an executor that owes nothing is probed: %q", calls)
		}
	})
}

func TestTheTasksOfAnExecutorThatFrozeBeforeAFailoverAreUnreachable(t *testing.T) {
	play(t, func(s *script) {
		frozen := s.executor.ExecutorID
		s.restart(framework.Executor{})
		s.Resume(job("stuck", 1, 0), agentID)
		s.reconciled(s.capacity, frozen, mesos.TaskRunning)
		s.pass(35*time.Second, false)
		if got := s.reconciled("stuck", frozen, mesos.TaskStaging); got != mesos.TaskUnreachable {
			t.Errorf("got %s", got)
		}
	})
}

// After an upgrade, or once it has been replaced, an executor only finishes its tasks.
func TestAnExecutorThatTakesNoMoreTasksIsProbedToo(t *testing.T) {
	play(t, func(s *script) {
		old := s.executor.ExecutorID
		s.restart(framework.Executor{Version: "next"})
		s.Resume(job("stuck", 1, 0), agentID)
		s.reconciled(s.capacity, old, mesos.TaskRunning)
		s.reconciled("stuck", old, mesos.TaskStaging)
		s.reconciled("foreign", mesos.ID{Value: "another-kind"}, mesos.TaskStaging)
		s.pass(30*time.Second, false)
		if got := s.reconciled("stuck", old, mesos.TaskStaging); got != mesos.TaskUnreachable {
			t.Errorf("its task is %s", got)
		}
		if got := s.reconciled("foreign", mesos.ID{Value: "another-kind"}, mesos.TaskStaging); got != mesos.TaskStaging {
			t.Errorf("the task of an executor that is not Hotbay's is %s", got)
		}
	})
}

func TestAReplacedExecutorThatThawsHasItsTasksBack(t *testing.T) {
	play(t, func(s *script) {
		frozen := s.executor.ExecutorID
		s.restart(framework.Executor{})
		s.Resume(job("quiet", 1, 0), agentID)
		s.reconciled("quiet", frozen, mesos.TaskRunning)
		s.offer(2.89) // its capacity task has ended, so it has no update to send
		s.pass(35*time.Second, false)
		if got := s.reconciled("quiet", frozen, mesos.TaskRunning); got != mesos.TaskUnreachable {
			t.Errorf("its task is %s", got)
		}
		s.pass(2*time.Second, true)
		if got := s.reconciled("quiet", frozen, mesos.TaskRunning); got != mesos.TaskRunning {
			t.Errorf("after the thaw, its task is %s", got)
		}
	})
}
