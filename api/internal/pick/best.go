// Package pick holds the two searches behind matching. They work on indexes,
// and always give the same answer for the same input.
package pick

import "slices"

// budget bounds the exact search, which is exponential at worst. It is enough
// for any choice among 16 items.
const budget = 1 << 15

// Best returns the k of the items with the highest total: that of each one's
// own worth, and of the link between each pair. Nothing may be negative. Among
// equals, it returns the first in the order of the items.
//
// If there are too many sets to try, it returns the best that it has found,
// which is at least as good as growing a set greedily from each item.
func Best(k int, worth []int64, link [][]int64) (set []int, total int64) {
	s := search{k: k, worth: worth, link: link, total: -1, steps: budget}
	for i := range worth {
		s.topWorth, s.topLink = max(s.topWorth, worth[i]), max(s.topLink, slices.Max(link[i]))
	}
	// A good set to beat lets a large search skip most of the others. One that is
	// only as good may still replace it, to be the first among equals.
	const few = 16
	if len(worth) > few {
		s.grow(0)
		s.total--
	}
	s.extend(make([]int, 0, k), 0)
	if s.steps < 0 {
		for seed := range worth {
			s.grow(seed)
		}
	}
	return s.best, s.total
}

type search struct {
	k                 int
	worth             []int64
	link              [][]int64
	topWorth, topLink int64

	steps int
	best  []int
	total int64
}

func (s *search) consider(set []int, total int64) {
	if total > s.total {
		s.best, s.total = slices.Sorted(slices.Values(set)), total
	}
}

// extend tries each way to complete a set with later items, unless even the
// best conceivable ones could not beat what it has.
func (s *search) extend(set []int, total int64) {
	left := s.k - len(set)
	if left == 0 {
		s.consider(set, total)
		return
	}
	ceiling := total + int64(left)*s.topWorth + int64(left*len(set)+left*(left-1)/2)*s.topLink
	next := 0
	if len(set) > 0 {
		next = set[len(set)-1] + 1
	}
	for ; next <= len(s.worth)-left && ceiling > s.total; next++ {
		if s.steps--; s.steps < 0 {
			return
		}
		gain := s.worth[next]
		for _, member := range set {
			gain += s.link[member][next]
		}
		s.extend(append(set, next), total+gain)
	}
}

func (s *search) grow(seed int) {
	gains := slices.Clone(s.worth)
	var set []int
	var total int64
	for next := seed; len(set) < s.k; next = slices.Index(gains, slices.Max(gains)) {
		set = append(set, next)
		total += gains[next]
		gains[next] = -1
		for i := range gains {
			if gains[i] >= 0 {
				gains[i] += s.link[next][i]
			}
		}
	}
	s.consider(set, total)
}
