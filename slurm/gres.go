package slurm

import (
	"slices"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/slurm/internal/ask"
	"github.com/hotbay/hotbay/slurm/internal/load"
)

// GRES is one of the whole devices that Slurm has on this node.
type GRES struct {
	Name string
	// Index is what Slurm calls it, whatever number its file has.
	Index int
	Files []string
	// Devices are the ids of those that have one of its files.
	Devices []string
}

// MatchGRES says which of the devices are Slurm's, as of the latest poll.
func (s *Site) MatchGRES(devices []api.Device) (list []GRES) {
	now, _ := s.current()
	ids := map[load.Slot][]string{}
	for _, d := range devices {
		whole, _ := now.Units.Of(d)
		for _, unit := range whole {
			ids[load.SlotOf(unit)] = append(ids[load.SlotOf(unit)], d.ID)
		}
	}
	for _, unit := range now.Units.All {
		if !ask.IsFraction(unit.Name) {
			list = append(list, GRES{Name: unit.Name, Index: unit.Index, Files: slices.Clone(unit.Files), Devices: ids[load.SlotOf(unit)]})
		}
	}
	return list
}

// Fences reports whether a task may have this device only behind a placeholder.
// s may be nil.
func (s *Site) Fences(d api.Device) bool {
	if s == nil || s.opts.Policy == Watch {
		return false
	}
	now, _ := s.current()
	return load.Locate(now.Units.All).Has(d)
}

// Picks reports whether it is Slurm that decides if a task gets this device or
// another like it, so that it cannot be asked for by id. s may be nil.
func (s *Site) Picks(d api.Device) bool {
	if s == nil || s.opts.Policy == Watch {
		return false
	}
	now, _ := s.current()
	whole, _ := now.Units.Of(d)
	return len(whole) > 0 && now.Units.Count(whole[0].Name, whole[0].Type) > 1
}
