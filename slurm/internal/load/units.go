package load

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/slurmcli"
)

// Slot is Slurm's name for one device.
type Slot struct {
	Name  string
	Index int
}

// SlotOf names a unit.
func SlotOf(u slurmcli.Unit) Slot { return Slot{u.Name, u.Index} }

// Units finds which of Slurm's units a device is, by its files as they are now.
type Units struct {
	All    []slurmcli.Unit
	byFile map[fileID][]slurmcli.Unit
}

// fileID is a device number. For the likes of /dev/null, which stand in for many
// devices, it is the file itself.
type fileID struct {
	kind        uint32
	device, ino uint64
}

func identify(path string) (fileID, bool) {
	info, err := os.Stat(path)
	if err != nil {
		return fileID{}, false
	}
	const memoryDevices = 1
	stat, _ := info.Sys().(*syscall.Stat_t)
	if kind := stat.Mode & unix.S_IFMT; kind == unix.S_IFBLK || kind == unix.S_IFCHR && unix.Major(stat.Rdev) != memoryDevices {
		return fileID{kind: kind, device: stat.Rdev}, true
	}
	return fileID{device: stat.Dev, ino: stat.Ino}, true
}

// Locate looks at the units' files.
func Locate(all []slurmcli.Unit) Units {
	u := Units{all, map[fileID][]slurmcli.Unit{}}
	for _, unit := range all {
		for _, file := range unit.Files {
			if id, exists := identify(file); exists {
				u.byFile[id] = append(u.byFile[id], unit)
			}
		}
	}
	return u
}

// Of returns the whole units that a device is part of, and the fractions of them.
// A card that has been plugged in since Locate is still known by its path.
func (u Units) Of(d api.Device) (whole, fractions []slurmcli.Unit) {
	for _, path := range d.Nodes {
		id, _ := identify(path)
		named := slices.DeleteFunc(slices.Clone(u.All), func(unit slurmcli.Unit) bool { return !slices.Contains(unit.Files, path) })
		for _, unit := range slices.Concat(u.byFile[id], named) {
			list := &whole
			if slurmcli.IsFraction(unit.Name) {
				list = &fractions
			}
			if !slices.ContainsFunc(*list, func(known slurmcli.Unit) bool { return SlotOf(known) == SlotOf(unit) }) {
				*list = append(*list, unit)
			}
		}
	}
	return whole, fractions
}

// Has reports whether a device is any part of a unit.
func (u Units) Has(d api.Device) bool {
	whole, fractions := u.Of(d)
	return len(whole)+len(fractions) > 0
}

// Interchangeable reports whether a device is one of several units of its name and
// type, among which Slurm picks.
func (u Units) Interchangeable(d api.Device) bool {
	whole, _ := u.Of(d)
	return len(whole) > 0 && u.Count(whole[0].Name, whole[0].Type) > 1
}

// Count is how many units have that name and, if it is set, that type.
func (u Units) Count(name, kind string) (n int64) {
	for _, unit := range u.All {
		if unit.Name == name && (kind == "" || unit.Type == kind) {
			n++
		}
	}
	return n
}

// holders says who has each slot. For a GRES name where that is not fully known, unknown says why.
func (s Snapshot) holders() (holders map[Slot]string, unknown map[string]string) {
	holders, unknown = map[Slot]string{}, map[string]string{}
	counted := map[Slot]bool{}
	for _, g := range s.Node.UsedGRES {
		for _, index := range g.Indexes {
			holders[Slot{g.Name, index}] = "held by a Slurm job"
			counted[Slot{g.Name, index}] = true
		}
	}
	var completing bool
	for _, t := range s.OnNode {
		completing = completing || t.State == slurmcli.Completing
		who := fmt.Sprintf("Slurm job %d of %s", t.ID, t.User)
		switch {
		case IsPlaceholder(t.Job) && t.State == slurmcli.Completing:
			continue // it never had a process
		case IsPlaceholder(t.Job):
			who = fmt.Sprintf("Slurm job %d, the placeholder of a Mesos task", t.ID)
		case t.State != slurmcli.Running:
			who += ", which is " + strings.ToLower(string(t.State))
		}
		for _, g := range t.Allocation.GRES {
			if len(g.Indexes) == 0 {
				unknown[g.Name] = fmt.Sprintf("Slurm does not say which %s is held by %s", g.Name, who)
			}
			for _, index := range g.Indexes {
				slot := Slot{g.Name, index}
				holders[slot] = "held by " + who
				counted[slot] = counted[slot] || t.State != slurmcli.Completing
			}
		}
	}
	for _, g := range s.Node.GRES {
		used, found := total(s.Node.UsedGRES, g.Name), int64(0)
		for slot, yes := range counted {
			if yes && slot.Name == g.Name {
				found++
			}
		}
		switch {
		case unknown[g.Name] != "":
		case slurmcli.IsFraction(g.Name) && s.hasUnplacedFractions(g.Name), !slurmcli.IsFraction(g.Name) && found < used:
			unknown[g.Name] = fmt.Sprintf("Slurm has %d %s in use, and does not say which", used, g.Name)
		case s.Node.Completing() && !completing:
			unknown[g.Name] = "a Slurm job is completing, and Slurm does not say which"
		}
	}
	return holders, unknown
}

// hasUnplacedFractions reports whether shards or MPS are in use on GPUs that neither the
// node nor a job names. An entry of the node's that has no indexes counts the shards
// themselves, so the jobs must account for all of them.
func (s Snapshot) hasUnplacedFractions(name string) bool {
	unindexed := func(g slurmcli.GRES) bool { return g.Name == name && g.Count > 0 && len(g.Indexes) == 0 }
	if !slices.ContainsFunc(s.Node.UsedGRES, unindexed) {
		return false
	}
	var placed int64
	for _, t := range s.OnNode {
		if t.State != slurmcli.Completing {
			placed += total(t.Allocation.GRES, name)
		}
	}
	return placed < total(s.Node.UsedGRES, name)
}

// jobHolders says which slots are held by other jobs than placeholders. The node's
// figures do not tell whose a slot is, but no placeholder has a fraction.
func (s Snapshot) jobHolders() map[Slot]string {
	s.OnNode = slices.DeleteFunc(slices.Clone(s.OnNode), func(t NodeJob) bool { return IsPlaceholder(t.Job) })
	s.Node.UsedGRES = slices.DeleteFunc(slices.Clone(s.Node.UsedGRES), func(g slurmcli.GRES) bool { return !slurmcli.IsFraction(g.Name) })
	holders, _ := s.holders()
	return holders
}

func total(list []slurmcli.GRES, name string) (n int64) {
	for _, g := range list {
		if g.Name == name {
			n += g.Count
		}
	}
	return n
}
