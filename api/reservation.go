package api

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// SlurmReservation stands for Slurm among the reservations that a [Borrower] uses.
const SlurmReservation = "slurm"

// ErrReserved means that what a task asks for is there, and is kept for someone else.
var ErrReserved = errors.New("reserved")

// Reservation keeps a node, a class or single devices for its owners.
type Reservation struct {
	ID string `json:"id"`

	// One of these says what it covers. A node is its cpus, memory and devices.
	Node    bool     `json:"node,omitzero"`
	Class   string   `json:"class,omitzero"`
	Devices []string `json:"devices,omitempty"`

	// Any of these makes an owner. A role includes those below it.
	Users    []string `json:"users,omitempty"`
	Projects []string `json:"projects,omitempty"`
	Roles    []string `json:"roles,omitempty"`

	// Lend lets best-effort tasks use it until an owner wants it back.
	Lend bool `json:"lend,omitzero"`
	// MaxWait is how long those tasks then have to exit.
	MaxWait Duration `json:"max_wait"`
	// From is zero for now, and Until for ever.
	From  time.Time `json:"from,omitzero"`
	Until time.Time `json:"until,omitzero"`

	// The rest is set in reports. Phase goes by the host's clock.
	Phase Phase `json:"phase,omitzero"`
	// Room is true while cpus or memory are reclaimed for it. See [Admit].
	Room bool `json:"room,omitzero"`
	// Aliases are other ids of the cards that it covers. They go only to its owners.
	Aliases []string `json:"aliases,omitempty"`
}

// Phase says who besides its owners may use what a reservation covers. Take any
// that later releases add for [Kept].
type Phase string

// The phases of a reservation.
const (
	// Ahead admits best-effort tasks, and those whose time limit ends before the window.
	Ahead Phase = "ahead"
	// Lent admits best-effort tasks.
	Lent Phase = "lent"
	// Kept admits only owners. A lent reservation is Kept during a reclaim.
	Kept Phase = "kept"
)

// Claimant is what decides whether a reservation admits a task.
type Claimant struct {
	// User and Project are as its scheduler says, and Role as Mesos does.
	User    string `json:"user,omitzero"`
	Project string `json:"project,omitzero"`
	Role    string `json:"role,omitzero"`

	BestEffort bool     `json:"best_effort,omitzero"`
	TimeLimit  Duration `json:"time_limit,omitzero"`
}

// Check says what is wrong with the reservation, if anything.
func (r Reservation) Check() error {
	const longestWait = 24 * time.Hour
	names := slices.Concat(r.Users, r.Projects, r.Roles)
	scopes := slices.DeleteFunc([]bool{r.Node, r.Class != "", len(r.Devices) > 0}, func(given bool) bool { return !given })
	switch {
	case !ValidID(r.ID) || r.ID == SlurmReservation:
		return fmt.Errorf("%.80q cannot be its id", r.ID)
	case len(scopes) != 1:
		return errors.New("it needs one of node, class and devices")
	case r.Class != "" && !ValidID(r.Class) || slices.ContainsFunc(r.Devices, func(id string) bool { return !ValidID(id) }):
		return errors.New("a class or a device's id may use only A-Za-z0-9._-")
	case len(r.Devices) > MaxDevices:
		return fmt.Errorf("it names %d devices, and the limit is %d", len(r.Devices), MaxDevices)
	case len(names) == 0:
		return errors.New("it needs an owner: users, projects or roles")
	case slices.ContainsFunc(names, func(name string) bool { return name == "" || name == "*" || strings.ContainsAny(name, " \t\r\n,") }):
		return errors.New("each owner is one name, and cannot be *")
	case slices.ContainsFunc(r.Roles, func(role string) bool { return !ValidRole(role) }):
		return errors.New("a role is a name such as lab or lab/optics")
	case slices.ContainsFunc(r.Users, func(name string) bool { return strings.HasPrefix(name, "@") }):
		return errors.New("it takes no Unix group: make that a project of the scheduler")
	case r.MaxWait < 0 || time.Duration(r.MaxWait) > longestWait:
		return fmt.Errorf("max_wait must be from 0 to %s", longestWait)
	case !r.Until.IsZero() && !r.Until.After(r.From):
		return errors.New("it would end before it begins")
	default:
		return nil
	}
}

// ValidRole reports whether Mesos takes that for a role, other than "*".
func ValidRole(role string) bool {
	return !slices.ContainsFunc(strings.Split(role, "/"), func(part string) bool {
		return part == "" || part == "." || part == ".." || part == "*" || part[0] == '-' ||
			strings.ContainsFunc(part, func(c rune) bool { return c <= ' ' || c == '\\' || c == 0x7f })
	})
}

// String says whose it is, and of what. Long lists are cut short, since a report
// may have it once for each device.
func (r Reservation) String() string {
	what := cmp.Or(abridge(r.Devices), "the node")
	if r.Class != "" {
		what = "class " + r.Class
	}
	var owners []string
	for i, names := range [][]string{r.Users, r.Projects, r.Roles} {
		if len(names) > 0 {
			owners = append(owners, []string{"user ", "project ", "role "}[i]+abridge(names))
		}
	}
	return fmt.Sprintf("reservation %s (%s, for %s)", r.ID, what, cmp.Or(strings.Join(owners, " and "), "nobody"))
}

// abridge joins names with commas, up to about 500 characters.
func abridge(names []string) string {
	const longest = 500
	var text strings.Builder
	for i, name := range names {
		if text.Len() >= longest {
			return fmt.Sprintf("%s and %d more", &text, len(names)-i)
		}
		if i > 0 {
			text.WriteByte(',')
		}
		fmt.Fprintf(&text, "%.*s", longest, name)
	}
	return text.String()
}

// Covers reports whether the device is part of it.
func (r Reservation) Covers(d Device) bool {
	return r.Node || r.Class != "" && r.Class == d.Class || slices.Contains(r.Devices, d.ID)
}

// Owns reports whether the claimant is one of its owners.
func (r Reservation) Owns(who Claimant) bool {
	return slices.Contains(r.Users, who.User) || slices.Contains(r.Projects, who.Project) ||
		slices.ContainsFunc(r.Roles, func(role string) bool { return strings.HasPrefix(who.Role+"/", role+"/") })
}

// refusal is why the claimant may not start on what it covers, or "".
func (r Reservation) refusal(who Claimant) string {
	inTime := who.TimeLimit > 0 && time.Until(r.From) > time.Duration(who.TimeLimit)
	switch {
	case r.Owns(who), who.BestEffort && (r.Phase == Ahead || r.Phase == Lent), inTime && r.Phase == Ahead:
		return ""
	case r.Phase == Ahead:
		return fmt.Sprintf("%s opens at %s, and until then takes only tasks that are best-effort or have a shorter time limit", r, r.From.Format(time.RFC3339))
	case r.Phase == Lent:
		return r.String() + " is lent only to best-effort tasks"
	case r.Lend:
		return r.String() + " is not lent at the moment"
	default:
		return r.String() + " is not lent"
	}
}

// Admit returns nil if the claimant may start a task on the host, and else an
// error that wraps [ErrReserved]. Devices are judged by [DevicesFor]. While room is
// being made for some reservations, it admits only an owner of one of them.
func Admit(reservations []Reservation, who Claimant) error {
	for _, r := range reservations {
		if why := r.refusal(who); r.Node && why != "" {
			return fmt.Errorf("the node is %w: %s", ErrReserved, why)
		}
	}
	i := slices.IndexFunc(reservations, func(r Reservation) bool { return r.Room })
	if i >= 0 && !slices.ContainsFunc(reservations, func(r Reservation) bool { return r.Room && r.Owns(who) }) {
		return fmt.Errorf("the node is %w for the moment: room is being made for %s", ErrReserved, reservations[i])
	}
	return nil
}

// DevicesFor returns the devices as they are for one claimant. A device that is
// [Free] or [Reserved] becomes Free if the claimant may have it, and else Reserved.
func DevicesFor(devices []Device, reservations []Reservation, who Claimant) []Device {
	if len(reservations) == 0 {
		return devices
	}
	refusals := make([]string, len(reservations))
	for i, r := range reservations {
		refusals[i] = r.refusal(who)
	}
	devices = slices.Clone(devices)
	for i := range devices {
		d := &devices[i]
		if d.State != Free && d.State != Reserved {
			continue
		}
		d.State, d.Reason = Free, ""
		for j, r := range reservations {
			if refusals[j] != "" && r.Covers(*d) {
				d.State, d.Reason = Reserved, refusals[j]
			} else if slices.Contains(r.Aliases, d.ID) && !r.Owns(who) {
				d.State, d.Reason = Reserved, "under another id, it is part of "+r.String()
			}
		}
	}
	return devices
}
