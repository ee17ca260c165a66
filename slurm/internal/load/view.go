package load

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// Unknown is the state of what Slurm does not tell of.
const Unknown = "unknown"

// Rules are the operator's, on pending jobs.
type Rules struct {
	// Yield closes the node while any waits for room.
	Yield bool
	// HoldBack keeps free what those would need.
	HoldBack   bool
	MaxPending int
	// Lend gives what is idle to borrowers, who have MaxWait to go.
	Lend    bool
	MaxWait time.Duration
}

// Input is all that a view is made from.
type Input struct {
	Scope
	Rules
	Snapshot Snapshot
	// Failure, if set, is why the snapshot is out of date.
	Failure string
	Units   []slurmcli.Unit
	// UnitsFailure, if set, is why those are not known.
	UnitsFailure string
	// HostMem, in MiB, stands in for the memory of a node whose memory Slurm does not count.
	HostMem int64
}

// View is what Slurm's state means for Mesos. It does not change.
type View struct {
	Input
	Load  api.SlurmLoad
	Units Units
	// Room is what the node has for jobs. Free is what Slurm could give a placeholder of
	// that, less what is reserved.
	Room, Free api.SlurmShare

	// holders says who has each slot. jobHolders leaves out the placeholders.
	holders, jobHolders map[Slot]string
	// unknown says, by GRES name, why its holders are not known. unmapped says why its
	// files are not, which withholds the class of that name too.
	unknown, unmapped map[string]string
	// closed, if set, is why Slurm keeps the whole node.
	closed string
}

// NewView is pure, except that it stats the units' files.
func NewView(in Input) *View {
	v := &View{Input: in, Units: Locate(in.Units), unmapped: map[string]string{}}
	for i, name := range in.Partitions {
		p := api.SlurmPartition{Name: name, State: Unknown, Closed: in.Failure}
		if in.Failure == "" {
			p = in.Snapshot.Partitions[i]
		}
		p.MaxPending = in.MaxPending
		if p.MaxPending > 0 && p.Pending >= p.MaxPending {
			p.Closed = cmp.Or(p.Closed, fmt.Sprintf("Slurm's partition %s is full, with %d or more pending jobs", name, p.MaxPending))
		}
		v.Load.Partitions = append(v.Load.Partitions, p)
	}
	if in.Node == "" {
		return v
	}
	for _, g := range in.Snapshot.Node.GRES {
		if files, count := v.Units.Count(g.Name, ""), total(in.Snapshot.Node.GRES, g.Name); files != count && !slurmcli.IsFraction(g.Name) {
			v.unmapped[g.Name] = fmt.Sprintf("Slurm has %d %s, and slurmd -G names the files of %d: give each a File in gres.conf", count, g.Name, files)
		}
	}
	v.Load.Node = &api.SlurmNode{Name: in.Node, State: Unknown, Closed: in.Failure}
	if in.Failure == "" {
		v.holders, v.unknown = in.Snapshot.holders()
		v.jobHolders = in.Snapshot.jobHolders()
		v.countNode()
	}
	n := v.Load.Node
	if in.Lend {
		idle := api.SlurmShare{CPUs: v.Free.CPUs + n.Reserved.CPUs, Mem: v.Free.Mem + n.Reserved.Mem}
		n.Loan = &api.SlurmLoan{Idle: idle, MaxWait: api.Duration(in.MaxWait), Closed: cmp.Or(in.Failure, v.closed)}
	}
	if in.Failure == "" { // what is the system's is not even lent
		n.Reserved.CPUs += in.Snapshot.Node.SystemCPUs
		n.Reserved.Mem += in.Snapshot.Node.SystemMem
	}
	return v
}

func (v *View) countNode() {
	s, n := v.Snapshot, v.Snapshot.Node
	out := v.Load.Node
	out.State, out.Running, out.Pending = n.State, s.Running, s.Pending
	out.CountsStale = s.Depth != WholeQueue
	if !n.CountsMemory() {
		n.Mem = v.HostMem
	}
	v.Room = api.SlurmShare{CPUs: n.CPUs, Mem: n.Mem}

	var all, ours api.SlurmShare
	for _, t := range s.OnNode {
		cpus := t.Allocation.CPUs
		if t.State == slurmcli.Suspended {
			cpus = 0
		}
		if IsPlaceholder(t.Job) && t.State == slurmcli.Completing {
			continue
		} else if IsPlaceholder(t.Job) {
			ours.CPUs, ours.Mem = ours.CPUs+cpus, ours.Mem+t.Allocation.Mem
		}
		all.CPUs, all.Mem = all.CPUs+cpus, all.Mem+t.Allocation.Mem
	}
	// The node's figures have hidden jobs, and ours have the completing ones.
	all.CPUs, all.Mem = max(all.CPUs, n.UsedCPUs), max(all.Mem, n.UsedMem)
	out.Held = api.SlurmShare{CPUs: min(all.CPUs-ours.CPUs, n.CPUs), Mem: min(all.Mem-ours.Mem, n.Mem)}
	v.Free = api.SlurmShare{CPUs: max(n.CPUs-all.CPUs, 0), Mem: max(n.Mem-all.Mem, 0)}

	for _, r := range s.Reservations {
		if r.Has(n.Name) {
			v.reserve(r.CPUs, 0)
			if r.CPUs >= n.CPUs {
				v.closed = "Slurm has the node in the reservation " + r.Name
			}
		}
	}
	if !n.InService() {
		v.closed = strings.TrimSuffix(fmt.Sprintf("Slurm has the node as %s: %.200s", n.State, n.Reason), ": ")
	}
	if out.Closed = cmp.Or(v.closed, s.NoFence); out.Closed == "" && v.Yield && len(s.Waiting) > 0 {
		out.Closed = "jobs wait in Slurm's queue, and come first"
	}
	if v.HoldBack {
		v.holdBack()
	}
}

func (v *View) reserve(cpus, mem int64) {
	reserved := &v.Load.Node.Reserved
	cpus, mem = min(cpus, v.Free.CPUs), min(mem, v.Free.Mem)
	reserved.CPUs, reserved.Mem = reserved.CPUs+cpus, reserved.Mem+mem
	v.Free.CPUs, v.Free.Mem = v.Free.CPUs-cpus, v.Free.Mem-mem
}

// holdBack keeps free what the waiting jobs could use at once: all of those that fit on
// the empty node together, and enough for any one of the others when its turn comes.
func (v *View) holdBack() {
	room := roomOf(v.Snapshot.Node)
	var together, largest share
	kept := map[Slot]bool{}
	for _, job := range v.Snapshot.Waiting {
		part := partOf(job)
		fits := room.take(part)
		if fits {
			together.cpus, together.mem = together.cpus+part.cpus, together.mem+part.mem
		}
		largest.cpus, largest.mem = max(largest.cpus, part.cpus), max(largest.mem, part.mem)
		for _, g := range part.gres {
			v.holdUnits(job, g, kept, !fits)
		}
	}
	v.reserve(max(together.cpus, largest.cpus), max(together.mem, largest.mem))
}

// holdUnits marks the last free units, since Slurm gives out the first. With reuse, those
// that are kept for earlier jobs count too.
func (v *View) holdUnits(job slurmcli.Job, g slurmcli.GRES, kept map[Slot]bool, reuse bool) {
	if slurmcli.IsFraction(g.Name) {
		g.Count = 1
	}
	for _, unit := range slices.Backward(v.Units.All) {
		switch slot := SlotOf(unit); {
		case g.Count <= 0 || unit.Name != g.Name || g.Type != "" && g.Type != unit.Type:
		case v.holders[slot] == "":
			v.holders[slot] = fmt.Sprintf("held back for Slurm job %d of %s, which is pending", job.ID, job.User)
			kept[slot] = true
			g.Count--
		case reuse && kept[slot]:
			g.Count--
		}
	}
}

// State is the state of a device for a task that has no placeholder yet.
func (v *View) State(d api.Device) (api.State, string) { return v.stateGiven(d, v.holders) }

// GrantedState is the state of a device that Slurm has granted to a placeholder.
// That alone does not make it free: Slurm may also have given out shards of it.
func (v *View) GrantedState(d api.Device) (api.State, string) { return v.stateGiven(d, v.jobHolders) }

// BorrowedState is the state of a device that a borrower has. One that cannot be told from
// Slurm's, as after a restart of slurmd, may be a job's only if some job has a GRES.
func (v *View) BorrowedState(d api.Device) (api.State, string) {
	hasGRES := func(t NodeJob) bool { return !IsPlaceholder(t.Job) && len(t.Allocation.GRES) > 0 }
	if state, reason := v.GrantedState(d); state != api.Unknown || slices.ContainsFunc(v.Snapshot.OnNode, hasGRES) {
		return state, reason
	}
	return api.Free, ""
}

func (v *View) stateGiven(d api.Device, holders map[Slot]string) (api.State, string) {
	if v.Node == "" {
		return api.Free, ""
	} else if v.UnitsFailure != "" {
		return api.Unknown, "it may be one of Slurm's: " + v.UnitsFailure
	}
	whole, fractions := v.Units.Of(d)
	units := slices.Concat(whole, fractions)
	switch why := v.unmapped[d.Class]; {
	case why != "":
		return api.Unknown, why
	case len(units) == 0 && len(d.Nodes) == 0 && v.Units.Count(d.Class, "") > 0:
		return api.Unknown, "Slurm has a GRES " + d.Class + ", and this device has no file to tell which it is"
	case len(units) == 0:
		return api.Free, ""
	case v.Failure != "":
		return api.Unknown, v.Failure
	}
	var held, whyUnknown string
	for _, unit := range units {
		held = cmp.Or(held, holders[SlotOf(unit)])
		whyUnknown = cmp.Or(whyUnknown, v.unknown[unit.Name], v.unmapped[unit.Name])
		// Where slurmd lists no files for the fractions, their indexes are the GPUs'.
		for _, name := range []string{"shard", "mps"} {
			if unit.Name == "gpu" && v.Units.Count(name, "") == 0 {
				held = cmp.Or(held, holders[Slot{name, unit.Index}])
				whyUnknown = cmp.Or(whyUnknown, v.unknown[name])
			}
		}
	}
	switch {
	case held != "":
		return api.Slurm, held
	case whyUnknown != "":
		return api.Unknown, whyUnknown
	case v.closed != "":
		return api.Slurm, v.closed
	case len(whole) != 1:
		return api.Unknown, fmt.Sprintf("its files belong to %d of Slurm's devices", len(whole))
	default:
		return api.Free, ""
	}
}

// Problem is what the operator should mend, or "".
func (v *View) Problem() string {
	problem := cmp.Or(v.Failure, v.UnitsFailure)
	for _, p := range v.Load.Partitions {
		if p.State == Unknown {
			problem = cmp.Or(problem, p.Closed)
		}
	}
	return problem
}
