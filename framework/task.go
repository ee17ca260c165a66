package framework

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/mesos"
)

// EnvPorts is the variable that lists a task's "ports", comma-separated.
const EnvPorts = "HOTBAY_PORTS"

const maxPorts = 1024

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
	// Earmark keeps a large task from being starved. When it has to wait, what
	// it needs on one agent is not given to those placed after it in the round.
	Earmark bool

	HealthCheck *mesos.HealthCheck
	KillPolicy  *mesos.KillPolicy
	Labels      mesos.Labels
}

// Check says why the task could not run on any cluster, if that is so.
func (t Task) Check() error {
	switch {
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
	if spec.Version = cmp.Or(spec.Version, api.Version); ports != nil {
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
