package pick

// Demand is for Size items, all from one of the Pools.
type Demand struct {
	Size  int
	Pools [][]int
}

// Assign gives each demand items of its own, or returns nil if it finds no way.
// It tries a bounded number of combinations of pools, and within each finds a
// way whenever there is one.
func Assign(demands []Demand) [][]int {
	pools, tries := make([][]int, len(demands)), 1024
	var choose func(i int) [][]int
	choose = func(i int) [][]int {
		if i == len(demands) {
			tries--
			return match(demands, pools)
		}
		for _, pools[i] = range demands[i].Pools {
			if found := choose(i + 1); found != nil || tries <= 0 {
				return found
			}
		}
		return nil
	}
	return choose(0)
}

// match is bipartite matching by augmenting paths: to get an item, a demand may
// send the item's owner to find another.
func match(demands []Demand, pools [][]int) [][]int {
	owner := map[int]int{}
	var acquire func(demand int, asked map[int]bool) bool
	acquire = func(demand int, asked map[int]bool) bool {
		for _, item := range pools[demand] {
			other, taken := owner[item]
			if asked[item] || taken && other == demand {
				continue
			}
			if asked[item] = true; !taken || acquire(other, asked) {
				owner[item] = demand
				return true
			}
		}
		return false
	}
	for i, demand := range demands {
		for range demand.Size {
			if !acquire(i, map[int]bool{}) {
				return nil
			}
		}
	}
	found := make([][]int, len(demands))
	for i, pool := range pools {
		for _, item := range pool {
			if other, taken := owner[item]; taken && other == i {
				found[i] = append(found[i], item)
			}
		}
	}
	return found
}
