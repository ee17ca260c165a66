package api

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api/internal/strictjson"
)

// MaxSpecSize is the largest spec, in bytes, that [ParseSpec] accepts.
const MaxSpecSize = 256 << 10

// CapacitySpec is the TaskInfo.data of the capacity task.
const CapacitySpec = `{"version":1,"capacity":true}`

// The variables through which a task learns what it was given. Each is a
// comma-separated list, in the order of the spec's requests.
const (
	EnvDevices     = "HOTBAY_DEVICES"
	EnvDeviceNodes = "HOTBAY_DEVICE_NODES"
)

// Spec says what a task runs and which devices it needs.
type Spec struct {
	Version int `json:"version"`
	// Capacity marks the capacity task, which may set nothing else.
	Capacity bool `json:"capacity,omitzero"`
	// Command is the program and its arguments. It may be empty only in a task
	// group, where TaskInfo.command can stand in for it.
	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// User defaults to the framework's user.
	User string `json:"user,omitzero"`
	// BestEffort marks a task that may be preempted.
	BestEffort bool      `json:"best_effort,omitzero"`
	Devices    []Request `json:"devices,omitempty"`
}

// Request asks for devices of one class: those in IDs, or else any Count of
// them, or else any one.
type Request struct {
	Class string   `json:"class"`
	Count *int     `json:"count,omitzero"`
	IDs   []string `json:"ids,omitempty"`
	// ReplugWait is how long the task may run on while one of these devices is
	// unplugged. With zero, an unplug fails the task.
	ReplugWait Duration `json:"replug_wait,omitzero"`
}

// Size is the number of devices that r asks for.
func (r Request) Size() int {
	if r.Count != nil {
		return *r.Count
	}
	return max(len(r.IDs), 1)
}

// ParseSpec reads and checks a spec. Its errors name the field at fault.
func ParseSpec(data []byte) (Spec, error) {
	if len(data) > MaxSpecSize {
		return Spec{}, fmt.Errorf("the spec is too large: %d bytes, and the limit is %d", len(data), MaxSpecSize)
	}
	var s Spec
	if err := strictjson.Unmarshal(data, Version, &s); err != nil {
		return Spec{}, fmt.Errorf("invalid spec: %w", err)
	}
	if err := s.check(); err != nil {
		return Spec{}, fmt.Errorf("invalid spec: %w", err)
	}
	return s, nil
}

func (s Spec) check() error {
	if s.Capacity && (len(s.Command)+len(s.Env)+len(s.Devices) > 0 || s.User != "" || s.BestEffort) {
		return errors.New(`the capacity task runs no process, so it takes only "version" and "capacity"`)
	}
	if len(s.Command) > 0 && s.Command[0] == "" {
		return errors.New("command: the program's name is empty")
	}
	if i := slices.IndexFunc(s.Command, hasNUL); i >= 0 {
		return fmt.Errorf("command[%d]: contains a NUL character", i)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		switch {
		case name == "" || strings.Contains(name, "=") || hasNUL(name):
			return fmt.Errorf("env: %q cannot name a variable", name)
		case hasNUL(s.Env[name]):
			return fmt.Errorf("env.%s: contains a NUL character", name)
		case name == EnvDevices || name == EnvDeviceNodes:
			return fmt.Errorf("env.%s: the executor sets this variable", name)
		}
	}
	named := map[string]bool{}
	for i, r := range s.Devices {
		if err := r.check(named); err != nil {
			return fmt.Errorf("devices[%d].%w", i, err)
		}
	}
	return nil
}

func (r Request) check(named map[string]bool) error {
	switch {
	case r.Class == "":
		return errors.New("class: missing")
	case !ValidID(r.Class):
		return fmt.Errorf("class: %q is not a name: use only A-Za-z0-9._-", r.Class)
	case r.Size() < 1:
		return fmt.Errorf("count: %d is less than 1", r.Size())
	case r.IDs != nil && len(r.IDs) == 0:
		return errors.New("ids: the list is empty; leave it out to take any")
	case r.IDs != nil && len(r.IDs) != r.Size():
		return fmt.Errorf("ids: %d named, but the request is for %d", len(r.IDs), r.Size())
	case r.ReplugWait < 0:
		return fmt.Errorf("replug_wait: %s is negative", time.Duration(r.ReplugWait))
	}
	for _, id := range r.IDs {
		if !ValidID(id) {
			return fmt.Errorf("ids: %q is not a device id: use only A-Za-z0-9._-", id)
		}
		if named[id] {
			return fmt.Errorf("ids: %q is named twice", id)
		}
		named[id] = true
	}
	return nil
}

func hasNUL(s string) bool { return strings.ContainsRune(s, 0) }
