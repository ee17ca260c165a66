package load

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// maxWaiting is more pending jobs than one node could be kept free for.
const maxWaiting = 256

// trimWaiting keeps the first of the waiting jobs. Where it takes another call to learn
// which nodes they exclude, it first drops those that exclude this one.
func (s *Snapshot) trimWaiting(ctx context.Context, client slurmcli.Client) error {
	if len(s.Waiting) > 0 && s.Waiting[0].Where.MayExclude {
		excluded, err := client.Exclusions(ctx, s.Node.Partitions)
		if err != nil {
			return err
		}
		s.Waiting = slices.DeleteFunc(s.Waiting, func(job slurmcli.Job) bool {
			return slices.Contains(slurmcli.Hostnames(excluded[job.ID]), s.Node.Name)
		})
	}
	s.Waiting = slices.Clone(s.Waiting[:min(len(s.Waiting), maxWaiting)])
	return nil
}

// waitsForRoom includes a job that Slurm has put behind another partition's.
func waitsForRoom(job slurmcli.Job) bool {
	return slices.Contains([]string{"None", "Resources", "Priority"}, job.Reason) || strings.HasPrefix(job.Reason, "Nodes required for job are DOWN")
}

// couldRun reports whether Slurm could put a part of a pending job on the node, if that
// were empty. In doubt it could, so that no task gets ahead of a job.
func (s Snapshot) couldRun(job slurmcli.Job) bool {
	node, where := s.Node, job.Where
	required := slurmcli.Hostnames(where.Required)
	switch {
	case slices.Contains(slurmcli.Hostnames(where.Excluded), node.Name):
		return false
	case len(required) > 0 && int64(len(required)) >= job.Nodes && !slices.Contains(required, node.Name):
		return false
	case !meetsConstraint(node.Features, where.Constraint) || s.isReservedElsewhere(where.Reservation):
		return false
	}
	part := partOf(job)
	if job.Nodes > 1 { // Slurm need not spread it evenly
		part = share{gres: slices.Clone(job.NodeGRES)}
	}
	room := roomOf(node)
	return room.take(part)
}

// isReservedElsewhere reports whether the jobs of that reservation must run on other nodes.
func (s Snapshot) isReservedElsewhere(name string) (elsewhere bool) {
	for _, r := range s.Reservations {
		if r.Name == name && (r.Flexible || r.Has(s.Node.Name)) {
			return false
		}
		elsewhere = elsewhere || r.Name == name
	}
	return elsewhere
}

// meetsConstraint reads & and | from left to right, as Slurm does. A constraint with a
// count, such as a100*2, binds only some of a job's nodes, and so any node meets it.
func meetsConstraint(features []string, constraint string) bool {
	if constraint == "" || strings.ContainsAny(constraint, "*!") {
		return true
	}
	type group struct{ met, or bool }
	open := []group{{met: true}}
	join := func(met bool) {
		if g := &open[len(open)-1]; g.or {
			g.met = g.met || met
		} else {
			g.met = g.met && met
		}
	}
	for rest := constraint; rest != ""; {
		end := strings.IndexAny(rest+"&", "&,|()[]")
		switch {
		case end > 0:
			join(slices.Contains(features, rest[:end]))
		case rest[0] == '(' || rest[0] == '[':
			open = append(open, group{met: true})
		case rest[0] != ')' && rest[0] != ']':
			open[len(open)-1].or = rest[0] == '|'
		case len(open) > 1:
			inner := open[len(open)-1]
			open = open[:len(open)-1]
			join(inner.met)
		}
		rest = rest[max(end, 1):]
	}
	return open[0].met
}

// share is an amount of one node.
type share struct {
	cpus, mem int64
	gres      []slurmcli.GRES
	// anyMem is true of a node whose memory Slurm does not count.
	anyMem bool
}

func roomOf(n slurmcli.Node) share {
	return share{cpus: n.CPUs, mem: n.Mem, gres: n.GRES, anyMem: !n.CountsMemory()}
}

// partOf is what a job would have on each of its nodes, if it were spread evenly.
func partOf(job slurmcli.Job) share {
	nodes := max(job.Nodes, 1)
	each := func(total int64) int64 { return (total + nodes - 1) / nodes }
	part := share{cpus: each(job.CPUs), mem: each(job.Mem), gres: slices.Clone(job.NodeGRES)}
	for _, g := range job.OtherGRES {
		// --gpus, --gpus-per-node and --gpus-per-task all speak of the same GPUs.
		if g.Count = each(g.Count); g.Count > total(part.gres, g.Name) {
			part.gres = append(slices.DeleteFunc(part.gres, func(other slurmcli.GRES) bool { return other.Name == g.Name }), g)
		}
	}
	return part
}

// take subtracts part, if all of it is there.
func (s *share) take(part share) bool {
	if part.cpus > s.cpus || part.mem > s.mem && !s.anyMem {
		return false
	}
	left := slices.Clone(s.gres)
	for _, wanted := range part.gres {
		for i, g := range left {
			if g.Name == wanted.Name && cmp.Or(wanted.Type, g.Type) == g.Type {
				taken := min(wanted.Count, g.Count)
				left[i].Count -= taken
				wanted.Count -= taken
			}
		}
		if wanted.Count > 0 {
			return false
		}
	}
	s.cpus, s.mem, s.gres = s.cpus-part.cpus, s.mem-part.mem, left
	return true
}
