// Package preempt chooses the fewest tasks whose preemption frees enough.
package preempt

import (
	"cmp"
	"slices"
	"time"
)

// The exact search gives up after maxSets sets, or maxChecks calls of the caller's check.
const maxSets, maxChecks = 100_000, 500

// rounding is half of the smallest amount that Mesos counts.
const rounding = 0.0005

// Task is what the choice depends on.
type Task struct {
	ID        string
	CPUs, Mem float64
	Since     time.Time
	// Leaving is true of a task that is being preempted already.
	Leaving bool
}

// Fewest returns candidates that together have cpus and mem, and that pass check,
// which may be nil. It takes all that are leaving, and then as few as it can, the
// youngest first. Adding to a set that passes check must not make it fail.
//
// Where there are too many sets to try, it returns one in which every task is needed.
func Fewest[T any](candidates []T, describe func(T) Task, cpus, mem float64, check func(victims []T) bool) (victims []T, enough bool) {
	var leaving, running []T
	for _, candidate := range candidates {
		if task := describe(candidate); task.Leaving {
			leaving = append(leaving, candidate)
			cpus -= task.CPUs
			mem -= task.Mem
		} else {
			running = append(running, candidate)
		}
	}
	slices.SortFunc(running, func(a, b T) int {
		x, y := describe(a), describe(b)
		return cmp.Or(y.Since.Compare(x.Since), cmp.Compare(x.ID, y.ID))
	})
	victimsOf := func(set []int) []T {
		victims := slices.Clone(leaving)
		for _, i := range set {
			victims = append(victims, running[i])
		}
		return victims
	}
	s := search{tasks: make([]Task, len(running)), cpus: cpus, mem: mem}
	s.check = func(set []int) bool { return check == nil || check(victimsOf(set)) }
	all := make([]int, len(running))
	for i, candidate := range running {
		s.tasks[i] = describe(candidate)
		all[i] = i
	}
	if !s.suffices(all) {
		return leaving, false
	}
	for size := range len(all) + 1 {
		if set := s.extend([]int{}, 0, size); set != nil {
			return victimsOf(set), true
		}
	}
	return victimsOf(s.prune(all)), true
}

// search refers to tasks by index.
type search struct {
	tasks        []Task
	cpus, mem    float64
	check        func(set []int) bool
	sets, checks int
}

func (s *search) suffices(set []int) bool {
	var cpus, mem float64
	for _, i := range set {
		cpus += s.tasks[i].CPUs
		mem += s.tasks[i].Mem
	}
	s.sets++
	if cpus < s.cpus-rounding || mem < s.mem-rounding {
		return false
	}
	s.checks++
	return s.check(set)
}

// extend returns the first set of that size that starts with set and suffices, or nil.
func (s *search) extend(set []int, from, size int) []int {
	if len(set) == size && s.suffices(set) {
		return set
	}
	for i := from; len(set) < size && i <= len(s.tasks)-(size-len(set)) && s.sets < maxSets && s.checks < maxChecks; i++ {
		if found := s.extend(append(set, i), i+1, size); found != nil {
			return found
		}
	}
	return nil
}

// prune drops each task that the set can do without: the smallest first, and of those the oldest.
func (s *search) prune(set []int) []int {
	share := func(i int) float64 { return max(fraction(s.tasks[i].CPUs, s.cpus), fraction(s.tasks[i].Mem, s.mem)) }
	for _, i := range slices.SortedFunc(slices.Values(set), func(a, b int) int { return cmp.Or(cmp.Compare(share(a), share(b)), cmp.Compare(b, a)) }) {
		if smaller := slices.DeleteFunc(slices.Clone(set), func(other int) bool { return other == i }); s.suffices(smaller) {
			set = smaller
		}
	}
	return set
}

// fraction is how much of a need an amount meets, from 0 to 1.
func fraction(amount, need float64) float64 {
	if need <= 0 {
		return 0
	}
	return min(amount/need, 1)
}
