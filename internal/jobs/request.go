package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/framework"
	"github.com/hotbay/hotbay/internal/leaf/strictjson"
)

// MaxRequestSize is the largest request, in bytes.
const MaxRequestSize = 128 << 10

// The defaults of a request.
const (
	DefaultCPUs    = 1
	DefaultMem     = 512
	DefaultRetries = 5
)

// What a Slurm job takes on the head node.
const (
	HeadCPUs = 0.01
	HeadMem  = 1.0
)

const (
	maxPriority = 1000
	maxRetries  = 100
	maxRequests = 64
	maxName     = 200

	maxDependencies = 256
)

// Request is the body of POST /v1/jobs. Only Command is required.
type Request struct {
	Name string `json:"name,omitzero"`
	// User can only be the caller.
	User    string            `json:"user,omitzero"`
	Project string            `json:"project,omitzero"`
	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	Image   string            `json:"image,omitzero"`
	Devices []api.Request     `json:"devices,omitempty"`
	CPUs    float64           `json:"cpus"`
	// Mem is in MiB.
	Mem   float64 `json:"mem"`
	Ports uint    `json:"ports,omitzero"`
	// Slurm, if set, makes it a Slurm job. CPUs and Mem are then what it takes on
	// the head node, which is next to nothing.
	Slurm *api.SlurmJob `json:"slurm,omitzero"`
	// BestEffort lets it borrow what is reserved, and be preempted.
	BestEffort bool `json:"best_effort,omitzero"`
	// Time, if set, is how long each attempt may run.
	Time api.Duration `json:"time,omitzero"`
	// Grace, if set, is the time from SIGTERM to SIGKILL, which then also comes before the time limit.
	Grace api.Duration `json:"grace,omitzero"`
	// Where must all hold for the agent.
	Where []api.Constraint `json:"where,omitempty"`
	// Priority orders the jobs of one user in one project, the highest first.
	Priority int `json:"priority"`
	// Retries is how many times it may be placed again.
	Retries int `json:"retries"`
	// Dir is where the command starts. A relative path is within the job's folder.
	Dir string `json:"dir,omitzero"`
	// Stdin gives it an input, and Terminal a terminal.
	Stdin    bool        `json:"stdin,omitzero"`
	Terminal *api.Window `json:"terminal,omitzero"`
	// Files is the id of an [Upload], which each attempt finds in its folder.
	Files Sum `json:"files,omitzero"`
	// ClientTimeout, if set, ends the job when it has had no heartbeat for that long.
	ClientTimeout api.Duration `json:"client_timeout,omitzero"`
	// WaitTimeout, if set, ends the job when it has waited for that long in one go.
	WaitTimeout api.Duration `json:"wait_timeout,omitzero"`
	// Lease, if set, is how long the job only holds its devices, for exec and cp. It then needs
	// no Command, and Time is the most that it can be extended to.
	Lease api.Duration `json:"lease,omitzero"`
	// Array, if set, runs it once for each index.
	Array *Array `json:"array,omitzero"`
	// After must all hold before it starts.
	After []Dependency `json:"after,omitempty"`
	// Service has it placed again, after a pause, whenever it fails or loses its device.
	Service bool `json:"service,omitzero"`
	// Key, if set, makes it safe to send the request again: the answer is then
	// the user's job with that key.
	Key string `json:"key,omitzero"`
}

// ParseRequest reads and checks a request, and fills in its defaults.
func ParseRequest(data []byte) (Request, error) {
	r := Request{CPUs: DefaultCPUs, Mem: DefaultMem, Retries: DefaultRetries}
	err := strictjson.Decode(data, &r)
	if err == nil && r.Slurm != nil {
		r = Request{CPUs: HeadCPUs, Mem: HeadMem, Retries: DefaultRetries}
		err = strictjson.Decode(data, &r)
	}
	if r.Lease != 0 && r.Command == nil {
		r.Command = LeaseCommand()
	}
	if err == nil {
		err = r.Check()
	}
	if err != nil {
		return Request{}, fmt.Errorf("invalid job: %w", err)
	}
	return r, nil
}

var secondConstraint = regexp.MustCompile(`,\s*[\w./-]+\s*[=<>~!]`)

// ParseWhere is [api.ParseConstraint], which would read rack=r1,zone=a as one odd rack.
func ParseWhere(text string) (api.Constraint, error) {
	if secondConstraint.MatchString(text) {
		return api.Constraint{}, fmt.Errorf("%.80q has several constraints: give each by itself", text)
	}
	return api.ParseConstraint(text)
}

// Check says what is wrong with the request, if anything.
func (r Request) Check() error {
	switch {
	case len(r.Name) > maxName || len(r.Key) > maxName:
		return fmt.Errorf("name and key may have at most %d bytes", maxName)
	case r.Priority < -maxPriority || r.Priority > maxPriority:
		return fmt.Errorf("priority: %d is not from %d to %d", r.Priority, -maxPriority, maxPriority)
	case r.Retries < 0 || r.Retries > maxRetries:
		return fmt.Errorf("retries: %d is not from 0 to %d", r.Retries, maxRetries)
	case r.Slurm != nil && (r.CPUs > HeadCPUs || r.Mem > HeadMem || r.Ports > 0):
		return errors.New("a Slurm job has its cpus and mem in its slurm section, and gets no ports")
	case r.Slurm != nil && (r.Slurm.Key != "" || r.Slurm.AdoptOnly):
		return errors.New("slurm: key and adopt_only are for the scheduler to set")
	case r.Files != "" && !r.Files.IsValid():
		return errors.New("files: expected the id of an upload")
	case r.ClientTimeout != 0 && time.Duration(r.ClientTimeout) < time.Second:
		return errors.New("client_timeout: the least is 1s")
	case r.WaitTimeout < 0 || r.Lease < 0:
		return errors.New("wait_timeout and lease cannot be negative")
	case r.Lease != 0 && r.Slurm != nil:
		return errors.New("a Slurm job cannot be a lease")
	case len(r.Devices) > maxRequests || len(r.Where) > maxRequests:
		return fmt.Errorf("devices and where may have at most %d entries", maxRequests)
	case len(r.After) > maxDependencies:
		return fmt.Errorf("after may have at most %d entries", maxDependencies)
	case r.Array != nil && (r.Lease != 0 || r.Stdin || r.Terminal != nil):
		return errors.New("an array cannot be a lease, or have input or a terminal")
	case r.Service && (r.Lease != 0 || r.Stdin || r.Slurm != nil || r.Array != nil):
		return errors.New("a service cannot be a lease, an array or a Slurm job, or have input")
	}
	for _, dependency := range r.After {
		if err := dependency.check(); err != nil {
			return fmt.Errorf("after: %w", err)
		}
	}
	for _, constraint := range r.Where {
		if _, err := ParseWhere(cmp.Or(constraint.String(), "null")); err != nil {
			return fmt.Errorf("where: %w", err)
		}
	}
	if r.Array != nil {
		return r.AtIndex(maxIndex).Task("job").Check()
	}
	return r.Task("job").Check()
}

// AtIndex is the request of one point of an array. What holds the whole array back is left out.
func (r Request) AtIndex(index int) Request {
	env := map[string]string{}
	maps.Copy(env, r.Env)
	env[EnvArrayIndex] = strconv.Itoa(index)
	r.Env = env
	r.Array, r.After = nil, nil
	r.Key, r.ClientTimeout = "", 0
	return r
}

// Streams is nil for a job that any executor can start, with no connection to the scheduler.
func (r Request) Streams() *api.Streams {
	if !r.Stdin && r.Terminal == nil && r.Files == "" {
		return nil
	}
	return &api.Streams{Stdin: r.Stdin, Terminal: r.Terminal, Files: r.Files != ""}
}

// Task is one attempt at the request.
func (r Request) Task(id string) framework.Task {
	return framework.Task{
		ID: id, Name: r.Name, Where: r.Where, Earmark: true,
		Spec: api.Spec{
			Command: r.Command, Env: r.Env, Image: r.Image, User: r.User, Project: r.Project,
			BestEffort: r.BestEffort, TimeLimit: r.timeLimit(), Devices: r.Devices, Slurm: r.Slurm,
			Dir: r.Dir, Streams: r.Streams(), Grace: r.Grace,
		},
		Need: framework.Need{Amounts: map[string]float64{"cpus": r.CPUs, "mem": r.Mem, "ports": float64(r.Ports)}},
	}
}

// KillRequest is the body of POST /v1/jobs/ID/kill, which may be empty.
type KillRequest struct {
	// Interrupt starts with SIGINT and not with SIGTERM.
	Interrupt bool `json:"interrupt,omitzero"`
}
