package pick

import (
	"cmp"
	"slices"
)

// A search gives up after that many sets, or that many costly questions about one.
const mostSets, mostQuestions = 100_000, 500

// Fewest returns the smallest set of items whose sizes add up to need, and of which
// suffices holds. Among those it prefers the earliest items. suffices must hold for
// every set that contains one for which it does.
//
// Where there are too many to try, it returns one that has no item to spare.
func Fewest(sizes [][2]float64, need [2]float64, suffices func(set []int) bool) (set []int, ok bool) {
	const rounding = 0.0005
	var sets, questions int
	will := func(set []int) bool {
		var sum [2]float64
		for _, i := range set {
			sum[0], sum[1] = sum[0]+sizes[i][0], sum[1]+sizes[i][1]
		}
		if sets++; sum[0] < need[0]-rounding || sum[1] < need[1]-rounding {
			return false
		}
		questions++
		return suffices(set)
	}
	all := make([]int, len(sizes))
	for i := range all {
		all[i] = i
	}
	if !will(all) {
		return nil, false
	}

	var extend func(set []int, from, size int) []int
	extend = func(set []int, from, size int) []int {
		if len(set) == size && will(set) {
			return set
		}
		for i := from; len(set) < size && i <= len(sizes)-(size-len(set)) && sets < mostSets && questions < mostQuestions; i++ {
			if found := extend(append(set, i), i+1, size); found != nil {
				return found
			}
		}
		return nil
	}
	for size := 0; size <= len(sizes); size++ {
		if found := extend([]int{}, 0, size); found != nil {
			return found, true
		}
	}

	// Spare the smallest first, and of those the latest.
	share := func(i int) (largest float64) {
		for kind, needed := range need {
			if needed > 0 {
				largest = max(largest, min(sizes[i][kind]/needed, 1))
			}
		}
		return largest
	}
	for _, i := range slices.SortedFunc(slices.Values(all), func(a, b int) int { return cmp.Or(cmp.Compare(share(a), share(b)), cmp.Compare(b, a)) }) {
		if smaller := slices.DeleteFunc(slices.Clone(all), func(other int) bool { return other == i }); will(smaller) {
			all = smaller
		}
	}
	return all, true
}
