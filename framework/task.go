package framework

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// EnvPorts is the variable that lists a task's "ports", comma-separated.
const EnvPorts = "HOTBAY_PORTS"

const (
	maxPorts = 1024
	// maxPreferences is the most that a request in a spec may have.
	maxPreferences = 8
)

// Task is something to run. ID and Need are required, and Spec.Command or Spec.Image.
type Task struct {
	// ID has only A-Za-z0-9._- and is never used again, not even for a retry.
	ID string
	// Name defaults to the id.
	Name string
	Spec api.Spec
	Need Need
	// Where must all hold for the agent's attributes, "hostname" and "id".
	Where []api.Constraint
	// Role, if set, is the only one of the framework's whose offers will do.
	Role string
	// Earmark keeps a large task from being starved, by a backfill reservation. When it has
	// to wait, what it needs on one agent is not given to those placed after it in the round.
	Earmark bool

	HealthCheck *mesos.HealthCheck
	KillPolicy  *mesos.KillPolicy
	Labels      mesos.Labels

	// prepared is set by Prepare.
	prepared *preparation
}

// preparation is what is costly to work out for a task.
type preparation struct{ shape, anonymousKey string }

// Prepare checks the task once, for a queue that will place it in many rounds.
// The copy that it returns must not be changed.
func (t Task) Prepare() (Task, error) {
	if err := t.Check(); err != nil {
		return t, err
	}
	shape := t.shape()
	t.prepared = &preparation{shape, t.anonymousKey(shape)}
	return t, nil
}

// Check says why the task could not run on any cluster, if that is so.
func (t Task) Check() error {
	switch {
	case t.prepared != nil:
		return nil
	case !api.ValidID(t.ID) || isCapacity(t.ID):
		return fmt.Errorf("%.80q cannot be a task's id", t.ID)
	case len(t.Spec.Command) == 0 && t.Spec.Image == "":
		return errors.New("invalid spec: command: missing")
	case t.Need.Amounts["ports"] > maxPorts:
		return fmt.Errorf("%g ports wanted, and the limit is %d", t.Need.Amounts["ports"], maxPorts)
	case !(t.Need.Amounts["cpus"] >= 0.001 && t.Need.Amounts["mem"] >= 1):
		return errors.New("a task needs at least 0.001 cpus and 1 MiB of mem")
	}
	_, err := api.ParseSpec(t.data(nil))
	return cmp.Or(err, t.Need.check())
}

// Key is the same for tasks that fit in the same places. Once one of them has had
// to wait, a queue can skip the others for that round, unless [Wait.Reclaiming] is set.
func (t Task) Key() string {
	return fmt.Sprintf("%s %q %q %d", t.anonymousKey(t.shape()), t.Spec.User, t.Spec.Project, t.Spec.TimeLimit)
}

// anonymousKey is the part of the key that matters where nothing is reserved.
func (t Task) anonymousKey(shape string) string {
	if t.prepared != nil {
		return t.prepared.anonymousKey
	}
	return fmt.Sprintf("%s %v %q", shape, t.Need, t.Role)
}

// shape is the part of the key that an agent's attributes and devices answer. It
// starts from the whole spec, so that a new field counts until it is left out here.
func (t Task) shape() string {
	if t.prepared != nil {
		return t.prepared.shape
	}
	spec := t.Spec
	spec.Version, spec.Command, spec.Env = 0, nil, nil
	spec.User, spec.Project, spec.TimeLimit = "", "", 0
	if spec.Image != "" {
		spec.Image = "any"
	}
	spec.Grace = min(spec.Grace, 1)
	if spec.NeedsStreams() {
		spec.Dir, spec.Streams = "any", nil
	}
	if job := spec.Slurm; job != nil {
		spec.Slurm = &api.SlurmJob{Partition: job.Partition, AdoptOnly: job.AdoptOnly}
		if len(job.Options) > 0 {
			spec.Slurm.Options = map[string]string{"any": ""}
		}
	}
	data, _ := json.Marshal(spec) // plain data always encodes
	return fmt.Sprintf("%s %q", data, t.Where)
}

func (t Task) allowsRole(role string) bool { return t.Role == "" || t.Role == role }

// preferring returns the task with the devices that the fleet has counted for it as
// each request's first preference. ids are in the order of the requests.
//
// Left alone, the executor might pick a device that was freed after its last report.
// The fleet would then learn that this device is free, and count it for another task.
// A preference, unlike a list of ids, still lets the executor pick another when a
// second framework or Slurm has been faster.
func (t Task) preferring(ids []string) Task {
	changed := t
	changed.Spec.Devices = slices.Clone(t.Spec.Devices)
	for i, r := range changed.Spec.Devices {
		counted, err := idIn(ids[:r.Size()])
		ids = ids[r.Size():]
		if err == nil && len(r.IDs) == 0 {
			own := r.Prefer[:min(len(r.Prefer), maxPreferences-1)]
			changed.Spec.Devices[i].Prefer = append([]api.Constraint{counted}, own...)
		}
	}
	const portsSize = len(EnvPorts) + len(`"env":{"":""},`) + maxPorts*len("65535,")
	if len(changed.data(nil))+portsSize > api.MaxSpecSize {
		return t
	}
	return changed
}

func idIn(ids []string) (api.Constraint, error) {
	return api.ParseConstraint("id in (" + strings.Join(ids, ",") + ")")
}

func (t Task) data(resources []mesos.Resource) []byte {
	var ports []string
	for _, r := range resources {
		if r.Name == "ports" && r.Ranges != nil {
			for _, span := range r.Ranges.Range {
				for i := range span.End - span.Begin + 1 {
					ports = append(ports, strconv.FormatUint(span.Begin+i, 10))
				}
			}
		}
	}
	spec := t.Spec
	spec.Version = cmp.Or(spec.Version, api.Version)
	if ports != nil {
		spec.Env = map[string]string{}
		maps.Copy(spec.Env, t.Spec.Env)
		spec.Env[EnvPorts] = strings.Join(ports, ",")
	}
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // it would make a script six times its size
	_ = encoder.Encode(spec)     // plain data always encodes
	return data.Bytes()
}

func (t Task) info(resources []mesos.Resource) mesos.TaskInfo {
	return mesos.TaskInfo{
		Name: cmp.Or(t.Name, t.ID), TaskID: mesos.ID{Value: t.ID}, Resources: resources, Data: t.data(resources),
		HealthCheck: t.HealthCheck, KillPolicy: t.KillPolicy, Labels: t.Labels,
	}
}
