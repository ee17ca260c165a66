package framework

import (
	"encoding/json"
	"fmt"

	"github.com/hotbay/hotbay/api"
)

// Key is the same for tasks that fit in the same places. Once one of them has had
// to wait, a queue can skip the others for that round, unless [Wait.Reclaiming] is set.
func (t Task) Key() string {
	return fmt.Sprintf("%s %q %q %d", t.anonymousKey(t.shape()), t.Spec.User, t.Spec.Project, t.Spec.TimeLimit)
}

// anonymousKey is the part of the key that matters where nothing is reserved.
func (t Task) anonymousKey(shape string) string {
	return fmt.Sprintf("%s %v %q", shape, t.Need, t.Role)
}

// shape is the part of the key that an agent's attributes and devices answer. It
// starts from the whole spec, so that a new field counts until it is left out here.
func (t Task) shape() string {
	spec := t.Spec
	spec.Version, spec.Command, spec.Env = 0, nil, nil
	spec.User, spec.Project, spec.TimeLimit = "", "", 0
	if spec.Image != "" {
		spec.Image = "any"
	}
	if spec.Slurm != nil {
		spec.Slurm = &api.SlurmJob{Partition: spec.Slurm.Partition}
	}
	data, _ := json.Marshal(spec) // plain data always encodes
	return fmt.Sprintf("%s %q", data, t.Where)
}
