package pick

// Demand is for Size items, all from one of the Pools. The demands of one Owner
// never get the same item.
type Demand struct {
	Owner, Size int
	Pools       [][]int
}

// Assign serves every demand, giving out each item at most room times, or
// returns nil if it finds no way. It tries a bounded number of combinations of
// pools, and within each finds a way whenever there is one.
func Assign(demands []Demand, room []int) [][]int {
	pools := make([][]int, len(demands))
	tries := 1024
	var choose func(i int) [][]int
	choose = func(i int) [][]int {
		if i == len(demands) {
			tries--
			return flow(demands, pools, room)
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

// flow solves it as a flow from each demand, through a gate for each pair of an
// owner and an item, and through the item, to a sink.
func flow(demands []Demand, pools [][]int, room []int) [][]int {
	const sink = 0
	item := func(i int) int { return 1 + len(demands) + i }
	gate := func(demand, i int) int { return item(len(room)*(1+demands[demand].Owner) + i) }
	n := network{map[int][]int{}, map[[2]int]int{}}
	for demand, pool := range pools {
		for _, i := range pool {
			n.connect(1+demand, gate(demand, i), 1)
			n.connect(gate(demand, i), item(i), 1)
			n.connect(item(i), sink, room[i])
		}
	}
	for demand := range demands {
		for range demands[demand].Size {
			if !n.push(1+demand, sink, map[int]bool{}) {
				return nil
			}
		}
	}
	found := make([][]int, len(demands))
	for demand, pool := range pools {
		for _, i := range pool {
			if n.spare[[2]int{1 + demand, gate(demand, i)}] == 0 {
				found[demand] = append(found[demand], i)
			}
		}
	}
	return found
}

type network struct {
	neighbours map[int][]int
	spare      map[[2]int]int
}

func (n network) connect(from, to, capacity int) {
	if _, connected := n.spare[[2]int{from, to}]; !connected {
		n.spare[[2]int{from, to}] = capacity
		n.neighbours[from], n.neighbours[to] = append(n.neighbours[from], to), append(n.neighbours[to], from)
	}
}

// push sends one unit, and may reroute earlier ones to make way.
func (n network) push(from, to int, visited map[int]bool) bool {
	visited[from] = true
	if from == to {
		return true
	}
	for _, next := range n.neighbours[from] {
		if !visited[next] && n.spare[[2]int{from, next}] > 0 && n.push(next, to, visited) {
			n.spare[[2]int{from, next}]--
			n.spare[[2]int{next, from}]++
			return true
		}
	}
	return false
}
