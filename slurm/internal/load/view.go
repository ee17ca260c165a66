package load

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/ask"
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
	Units   []ask.Unit
	// NoUnits, if set, is why those are not known.
	NoUnits string
}

// View is what Slurm's state means for Mesos. It does not change.
type View struct {
	Input
	Load  api.SlurmLoad
	Units Units
	// Free is what Slurm could give a placeholder, less what is reserved.
	Free api.SlurmShare

	// rivals are those holders that are not placeholders.
	holders, rivals map[Slot]string
	// doubts are by GRES name. So are unmapped, which withhold the class of that name too.
	doubts, unmapped map[string]string
	// shut, if set, is why Slurm keeps the whole node.
	shut string
}

// NewView is pure, but for a look at the units' files.
func NewView(in Input) *View {
	v := &View{Input: in, Units: Locate(in.Units), unmapped: map[string]string{}}
	for i, name := range in.Partitions {
		p := api.SlurmPartition{Name: name, State: Unknown, Closed: in.Failure}
		if in.Failure == "" {
			p = in.Snapshot.Partitions[i]
		}
		if p.MaxPending = in.MaxPending; p.MaxPending > 0 && p.Pending >= p.MaxPending {
			p.Closed = cmp.Or(p.Closed, fmt.Sprintf("Slurm's partition %s is full, with %d or more pending jobs", name, p.MaxPending))
		}
		v.Load.Partitions = append(v.Load.Partitions, p)
	}
	if in.Node == "" {
		return v
	}
	for _, g := range in.Snapshot.Node.GRES {
		if files, count := v.Units.Count(g.Name, ""), total(in.Snapshot.Node.GRES, g.Name); files != count && !ask.IsFraction(g.Name) {
			v.unmapped[g.Name] = fmt.Sprintf("Slurm has %d %s, and slurmd -G names the files of %d: give each a File in gres.conf", count, g.Name, files)
		}
	}
	if v.Load.Node = (&api.SlurmNode{Name: in.Node, State: Unknown, Closed: in.Failure}); in.Failure == "" {
		v.holders, v.doubts = in.Snapshot.indexes()
		v.rivals = in.Snapshot.rivals()
		v.countNode()
	}
	if n := v.Load.Node; in.Lend {
		idle := api.SlurmShare{CPUs: v.Free.CPUs + n.Reserved.CPUs, Mem: v.Free.Mem + n.Reserved.Mem}
		n.Loan = &api.SlurmLoan{Idle: idle, MaxWait: api.Duration(in.MaxWait), Closed: cmp.Or(in.Failure, v.shut)}
	}
	return v
}

func (v *View) countNode() {
	s, out := v.Snapshot, v.Load.Node
	n := s.Node
	out.State, out.Running, out.Pending = n.State, s.Running, s.Pending

	var all, ours api.SlurmShare
	for _, t := range s.Here {
		cpus := t.Has.CPUs
		if t.State == ask.Suspended {
			cpus = 0
		}
		if IsPlaceholder(t.Job) && t.State == ask.Completing {
			continue
		} else if IsPlaceholder(t.Job) {
			ours.CPUs, ours.Mem = ours.CPUs+cpus, ours.Mem+t.Has.Mem
		}
		all.CPUs, all.Mem = all.CPUs+cpus, all.Mem+t.Has.Mem
	}
	// The node's figures have hidden jobs, and ours have the completing ones.
	all.CPUs, all.Mem = max(all.CPUs, n.UsedCPUs), max(all.Mem, n.UsedMem)
	out.Held = api.SlurmShare{CPUs: min(all.CPUs-ours.CPUs, n.CPUs), Mem: min(all.Mem-ours.Mem, n.Mem)}
	v.Free = api.SlurmShare{CPUs: max(n.CPUs-all.CPUs, 0), Mem: max(n.Mem-all.Mem, 0)}

	for _, r := range s.Reservations {
		if slices.Contains(ask.Members(r.Nodes), n.Name) {
			if v.reserve(r.CPUs, 0); r.CPUs >= n.CPUs {
				v.shut = "Slurm has the node in the reservation " + r.Name
			}
		}
	}
	if !n.InService() {
		v.shut = strings.TrimSuffix(fmt.Sprintf("Slurm has the node as %s: %.200s", n.State, n.Reason), ": ")
	}
	if out.Closed = cmp.Or(v.shut, s.NoFence); v.Yield && len(s.Waiters) > 0 {
		out.Closed = cmp.Or(out.Closed, "jobs wait in Slurm's queue, and come first")
	}
	for _, job := range s.Waiters {
		if v.HoldBack {
			v.holdBack(job)
		}
	}
}

func (v *View) reserve(cpus, mem int64) {
	reserved := &v.Load.Node.Reserved
	cpus, mem = min(cpus, v.Free.CPUs), min(mem, v.Free.Mem)
	reserved.CPUs, reserved.Mem, v.Free.CPUs, v.Free.Mem = reserved.CPUs+cpus, reserved.Mem+mem, v.Free.CPUs-cpus, v.Free.Mem-mem
}

// holdBack keeps free one node's part of a pending job, if this node could run
// that. It marks the last free units, since Slurm gives out the first.
func (v *View) holdBack(job ask.Job) {
	nodes := max(job.Nodes, 1)
	each := func(total int64) int64 { return (total + nodes - 1) / nodes }
	wanted := slices.Clone(job.NodeGRES)
	for _, g := range job.OtherGRES {
		g.Count = each(g.Count)
		wanted = append(wanted, g)
	}
	if n := v.Snapshot.Node; each(job.CPUs) > n.CPUs || each(job.Mem) > n.Mem ||
		slices.ContainsFunc(wanted, func(g ask.GRES) bool {
			return total(n.GRES, g.Name) < g.Count || g.Type != "" && v.Units.Count(g.Name, g.Type) == 0
		}) {
		return
	}
	v.reserve(each(job.CPUs), each(job.Mem))
	for _, g := range wanted {
		if ask.IsFraction(g.Name) {
			g.Count = 1
		}
		for _, unit := range slices.Backward(v.Units.All) {
			if g.Count > 0 && unit.Name == g.Name && (g.Type == "" || g.Type == unit.Type) && v.holders[SlotOf(unit)] == "" {
				v.holders[SlotOf(unit)], g.Count = fmt.Sprintf("held back for Slurm job %d of %s, which is pending", job.ID, job.User), g.Count-1
			}
		}
	}
}

// Verdict is an [api.StateFunc].
func (v *View) Verdict(d api.Device) (api.State, string) { return v.judge(d, v.holders) }

// Granted is the verdict on a device that Slurm has granted to a placeholder.
// That alone does not make it free: Slurm may also have given out shards of it.
func (v *View) Granted(d api.Device) (api.State, string) { return v.judge(d, v.rivals) }

// Needed is the verdict on a device that a borrower has. One that cannot be told from
// Slurm's, as after a restart of slurmd, may be a job's only if some job has a GRES.
func (v *View) Needed(d api.Device) (api.State, string) {
	hasGRES := func(t Tenant) bool { return !IsPlaceholder(t.Job) && len(t.Has.GRES) > 0 }
	if state, reason := v.Granted(d); state != api.Unknown || slices.ContainsFunc(v.Snapshot.Here, hasGRES) {
		return state, reason
	}
	return api.Free, ""
}

func (v *View) judge(d api.Device, holders map[Slot]string) (api.State, string) {
	if v.Node == "" {
		return api.Free, ""
	} else if v.NoUnits != "" {
		return api.Unknown, "it may be one of Slurm's: " + v.NoUnits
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
	var held, doubt string
	for _, unit := range units {
		held, doubt = cmp.Or(held, holders[SlotOf(unit)]), cmp.Or(doubt, v.doubts[unit.Name], v.unmapped[unit.Name])
		// Where slurmd lists no files for the fractions, their indexes are the GPUs'.
		for _, name := range []string{"shard", "mps"} {
			if unit.Name == "gpu" && v.Units.Count(name, "") == 0 {
				held, doubt = cmp.Or(held, holders[Slot{name, unit.Index}]), cmp.Or(doubt, v.doubts[name])
			}
		}
	}
	switch {
	case held != "":
		return api.Slurm, held
	case doubt != "":
		return api.Unknown, doubt
	case v.shut != "":
		return api.Slurm, v.shut
	case len(whole) != 1:
		return api.Unknown, fmt.Sprintf("its files belong to %d of Slurm's devices", len(whole))
	default:
		return api.Free, ""
	}
}

// Problem is what the operator should mend, or "".
func (v *View) Problem() string {
	problem := cmp.Or(v.Failure, v.NoUnits)
	for _, p := range v.Load.Partitions {
		if p.State == Unknown {
			problem = cmp.Or(problem, p.Closed)
		}
	}
	return problem
}

func lower(state ask.JobState) string { return strings.ToLower(string(state)) }
