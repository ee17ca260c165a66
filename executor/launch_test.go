package executor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/cgroup"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/mesos"
)

// bareMachine can plan a task, and start none.
type bareMachine struct{ machine }

func (bareMachine) Enforces() cgroup.Enforcement { return cgroup.Enforcement{} }

func TestATaskPastTheLimitIsRefusedAndOtherKindsAreNot(t *testing.T) {
	registry := devicemgr.Observe(t.TempDir(), "")
	defer registry.Close()
	e := &executor{Options: Options{Registry: registry}, machine: bareMachine{}, tasks: map[string]*task{}}
	admit := func(spec string) (plan, error) {
		return e.admit(mesos.Event{Type: mesos.EventLaunch}, mesos.TaskInfo{TaskID: mesos.ID{Value: "job"}, Data: []byte(spec)})
	}
	for _, kind := range []struct {
		spec  string
		limit int
	}{{trueSpec, maxTasks}, {`{"version":1,"command":["true"],"slurm":{"partition":"p"}}`, maxSlurmJobs}} {
		p, _ := admit(kind.spec)
		for range kind.limit - 1 {
			e.tasks[fmt.Sprint(len(e.tasks))] = &task{plan: p}
		}
		if _, err := admit(kind.spec); err != nil {
			t.Fatalf("the last that fits: %v", err)
		}
		e.tasks[fmt.Sprint(len(e.tasks))] = &task{plan: p}
		_, err := admit(kind.spec)
		if err == nil || endingOf(err).cause != api.CauseHostFault || !strings.Contains(err.Error(), fmt.Sprint("the limit is ", kind.limit)) {
			t.Errorf("got %v", err)
		}
	}
	if _, err := admit(api.CapacitySpec); err != nil {
		t.Errorf("the capacity task: %v", err)
	}
}
