package slurm

import "github.com/hotbay/hotbay/api"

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
