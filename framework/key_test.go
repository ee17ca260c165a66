package framework_test

import (
	"testing"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
)

func TestAKeyHasAllThatDecidesWhereATaskFits(t *testing.T) {
	rack, _ := api.ParseConstraint("rack=r1")
	keys := map[string]string{job("plain", 1, 0).Key(): "nothing"}
	for name, change := range map[string]func(*framework.Task){
		"image":       func(t *framework.Task) { t.Spec.Image = "debian" },
		"devices":     func(t *framework.Task) { t.Spec.Devices = []api.Request{{Class: "card"}} },
		"user":        func(t *framework.Task) { t.Spec.User = "lab" },
		"project":     func(t *framework.Task) { t.Spec.Project = "lab" },
		"time limit":  func(t *framework.Task) { t.Spec.TimeLimit = 1 },
		"best effort": func(t *framework.Task) { t.Spec.BestEffort = true },
		"Slurm":       func(t *framework.Task) { t.Spec.Slurm = new(api.SlurmJob) },
		"partition":   func(t *framework.Task) { t.Spec.Slurm = &api.SlurmJob{Partition: "lab"} },
		"need":        func(t *framework.Task) { t.Need.Amounts["ports"] = 1 },
		"revocable":   func(t *framework.Task) { t.Need.Revocable = true },
		"where":       func(t *framework.Task) { t.Where = []api.Constraint{rack} },
		"role":        func(t *framework.Task) { t.Role = "lab" },
	} {
		task := job("plain", 1, 0)
		change(&task)
		if other, taken := keys[task.Key()]; taken {
			t.Errorf("a change of %s has the key of a change of %s", name, other)
		}
		keys[task.Key()] = name
	}
	other := job("other", 1, 0)
	other.Spec.Command, other.Spec.Env = []string{"false"}, map[string]string{"A": "b"}
	if keys[other.Key()] != "nothing" {
		t.Errorf("what a task runs has changed its key to %s", other.Key())
	}
}
