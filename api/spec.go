package api

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/internal/leaf/strictjson"
)

// MaxSpecSize is the largest spec, in bytes, that [ParseSpec] accepts.
const MaxSpecSize = 256 << 10

// MaxGrace is the longest [Spec.Grace].
const MaxGrace = 24 * time.Hour

// CapacitySpec is the TaskInfo.data of the capacity task.
const CapacitySpec = `{"version":1,"capacity":true}`

// The variables through which a task learns what it was given. Each is a
// comma-separated list, in the order of the spec's requests.
const (
	EnvDevices     = "HOTBAY_DEVICES"
	EnvDeviceNodes = "HOTBAY_DEVICE_NODES"
	// EnvDeviceNames has a device's name, or else its id.
	EnvDeviceNames = "HOTBAY_DEVICE_NAMES"
	// EnvHostNodes has the host's paths for the nodes, as they are when the task starts.
	EnvHostNodes = "HOTBAY_HOST_NODES"
)

// PartVariable names the variable that has the paths of a part's nodes, as
// HOTBAY_PART_CONSOLE does for the part "console".
func PartVariable(part string) string { return "HOTBAY_PART_" + strings.ToUpper(part) }

// The variables through which a borrower learns that it is one: the ids of the
// reservations, comma-separated, and the seconds that it may have after SIGTERM.
const (
	EnvBorrowed = "HOTBAY_BORROWED"
	EnvMaxWait  = "HOTBAY_MAX_WAIT"
)

// EnvDeadline is set for a task that has a [DeadlineLabel], and has the same text.
const EnvDeadline = "HOTBAY_DEADLINE"

// Spec says what a task runs and which devices it needs.
type Spec struct {
	Version int `json:"version"`
	// Capacity marks the capacity task, which may set nothing else.
	Capacity bool `json:"capacity,omitzero"`
	// Command is the program and its arguments. It may be empty only in a task
	// group, where TaskInfo.command can stand in for it, or with an image that
	// has a command of its own.
	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// Image, if set, names the container image whose files the task sees in
	// place of the host's. It needs [FeatureImages].
	Image string `json:"image,omitzero"`
	// User defaults to the framework's user.
	User string `json:"user,omitzero"`
	// Project is one that the scheduler has found the user to be in.
	Project string `json:"project,omitzero"`
	// TimeLimit, if set, is how long the command may run.
	TimeLimit Duration `json:"time_limit,omitzero"`
	// Grace, if set, is the time from SIGTERM to SIGKILL, in place of the kill policy's. The
	// task also gets SIGTERM that long before its time limit. It needs [FeatureGrace].
	Grace Duration `json:"grace,omitzero"`
	// BestEffort marks a task that may borrow what is reserved, and be preempted.
	BestEffort bool      `json:"best_effort,omitzero"`
	Devices    []Request `json:"devices,omitempty"`
	// Slurm, if set, makes the task a Slurm job. It then has no Devices.
	Slurm *SlurmJob `json:"slurm,omitzero"`
	// Dir is where the command starts. A relative path is within the task's folder.
	// Like Streams, it needs [FeatureStreams].
	Dir     string   `json:"dir,omitzero"`
	Streams *Streams `json:"streams,omitzero"`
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
	if s.Capacity && (len(s.Command)+len(s.Env)+len(s.Devices) > 0 || s.User+s.Project+s.Image != "" || s.TimeLimit != 0 || s.Grace != 0 || s.BestEffort || s.Slurm != nil || s.NeedsStreams()) {
		return errors.New(`the capacity task runs no process, so it takes only "version" and "capacity"`)
	}
	if len(s.Command) > 0 && s.Command[0] == "" {
		return errors.New("command: the program's name is empty")
	}
	if i := slices.IndexFunc(s.Command, hasNUL); i >= 0 {
		return fmt.Errorf("command[%d]: contains a NUL character", i)
	}
	if err := cmp.Or(checkEnv(s.Env), s.checkStreams(), s.checkGrace()); err != nil {
		return err
	}
	if s.Image != "" && s.Slurm != nil {
		return errors.New("image: a Slurm job cannot have one")
	} else if s.Image != "" {
		if err := CheckImage(s.Image); err != nil {
			return fmt.Errorf("image: %w", err)
		}
	}
	if s.TimeLimit < 0 {
		return errors.New("time_limit: it is negative")
	} else if s.Slurm != nil && (s.BestEffort || s.TimeLimit != 0) {
		return errors.New("a Slurm job is never best_effort, and has its time limit as slurm.time")
	}
	if s.Slurm != nil && len(s.Devices) > 0 {
		return errors.New("devices: a Slurm job asks for them as slurm.gres")
	} else if s.Slurm != nil {
		if err := s.Slurm.check(s.Env); err != nil {
			return fmt.Errorf("slurm: %w", err)
		}
	}
	if len(s.Devices) > maxRequests {
		return fmt.Errorf("devices: %d requests, and the limit is %d; use count", len(s.Devices), maxRequests)
	}
	named := map[string]bool{}
	for i, r := range s.Devices {
		if err := r.check(named); err != nil {
			return fmt.Errorf("devices[%d].%w", i, err)
		}
	}
	return nil
}

func (s Spec) checkGrace() error {
	switch {
	case s.Grace == 0:
		return nil
	case s.Grace < 0 || time.Duration(s.Grace) > MaxGrace:
		return fmt.Errorf("grace: it must be from 0 to %s", MaxGrace)
	case s.Slurm != nil:
		return errors.New("grace: Slurm stops its own jobs, so use sbatch's --signal")
	case s.TimeLimit > 0 && s.Grace >= s.TimeLimit:
		return fmt.Errorf("grace: it must be shorter than the time limit of %s, since SIGTERM comes that long before it", time.Duration(s.TimeLimit))
	default:
		return nil
	}
}

func checkEnv(env map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		switch {
		case name == "" || strings.Contains(name, "=") || hasNUL(name):
			return fmt.Errorf("env: %q cannot name a variable", name)
		case hasNUL(env[name]):
			return fmt.Errorf("env.%s: contains a NUL character", name)
		case name == EnvDevices || name == EnvDeviceNodes || name == EnvBorrowed || name == EnvMaxWait:
			return fmt.Errorf("env.%s: the executor sets this variable", name)
		}
	}
	return nil
}

func hasNUL(s string) bool { return strings.ContainsRune(s, 0) }
