package executor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/devicemgr"
	"github.com/hotbay/hotbay/executor/internal/taskinfo"
	"github.com/hotbay/hotbay/internal/runner"
	"github.com/hotbay/hotbay/mesos"
)

const trueSpec = `{"version":1,"command":["true"]}`

func TestATaskPastTheLimitIsRefusedAndOtherKindsAreNot(t *testing.T) {
	registry := devicemgr.Observe(t.TempDir(), "")
	defer registry.Close()
	e := &executor{Options: Options{Registry: registry}}
	admit := func(spec string) (taskinfo.Plan, error) {
		return e.admit(mesos.Event{Type: mesos.EventLaunch}, mesos.TaskInfo{TaskID: mesos.ID{Value: "job"}, Data: []byte(spec)})
	}
	for _, kind := range []struct {
		spec  string
		limit int
	}{{trueSpec, maxTasks}, {`{"version":1,"command":["true"],"slurm":{"partition":"p"}}`, maxSlurmJobs}} {
		p, _ := admit(kind.spec)
		e.room.add(p, kind.limit-1)
		if _, err := admit(kind.spec); err != nil {
			t.Fatalf("the last that fits: %v", err)
		}
		e.room.add(p, 1)
		_, err := admit(kind.spec)
		if err == nil || runner.ResultOf(err).Cause != api.CauseHostFault || !strings.Contains(err.Error(), fmt.Sprint("the limit is ", kind.limit)) {
			t.Errorf("got %v", err)
		}
	}
	if _, err := admit(api.CapacitySpec); err != nil {
		t.Errorf("the capacity task: %v", err)
	}
}
