package api

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sort"

	"github.com/hotbay/hotbay/api/internal/pick"
)

// ErrUnavailable means that the devices asked for are not all free now.
var ErrUnavailable = errors.New("devices unavailable")

// Check returns nil if the request could be given the device now, and else says
// why not.
func (r Request) Check(d Device) error {
	switch {
	case d.Class != r.Class:
		return fmt.Errorf("its class is %s", d.Class)
	case len(r.IDs) > 0 && !slices.ContainsFunc(r.IDs, d.Is):
		return errors.New("it is not among the ids")
	}
	for _, constraint := range r.Where {
		if err := constraint.Check(d); err != nil {
			return err
		}
	}
	switch {
	case r.Same != "" && r.Size() > 1 && d.attribute(r.Same) == "":
		return fmt.Errorf("it has no attribute %s", r.Same)
	case d.State != Free:
		return fmt.Errorf("it is %s (%s)", d.State, d.Reason)
	default:
		return nil
	}
}

// Fits reports whether the request could be given the device if that were free.
func (r Request) Fits(d Device) bool { return d.Class == r.Class && r.misses(&d) == 0 }

// misses counts the request's conditions that a device of its class fails.
func (r *Request) misses(d *Device) (n int) {
	for _, c := range r.Where {
		if ok, _ := c.holdsFor(*d); !ok {
			n++
		}
	}
	if len(r.IDs) > 0 && !slices.ContainsFunc(r.IDs, d.Is) {
		n++
	}
	if r.Same != "" && r.Size() > 1 && d.attribute(r.Same) == "" {
		n++
	}
	return n
}

// Match picks free devices for all the requests of all the tasks, or for none.
// It returns the ids for each request, in order. Every error wraps
// [ErrUnavailable].
//
// A request gets the set that best meets its preferences, then the one that is
// best connected, then the one that is shared least, then the one that was last used
// earliest, then the first by id.
// Requests with less choice go first. If that leaves one empty-handed, Match
// settles for any way to serve them all.
func Match(devices []Device, tasks ...[]Request) ([][]string, error) {
	for i := 1; i < len(devices); i++ {
		if devices[i].ID < devices[i-1].ID {
			devices = slices.SortedFunc(slices.Values(devices), func(a, b Device) int { return cmp.Compare(a.ID, b.ID) })
			break
		}
	}
	if groups := boundGroups(tasks); groups != nil {
		return matchBound(devices, tasks, groups)
	}
	return matchUnbound(devices, tasks)
}

// matchUnbound takes each request by itself, and devices that are sorted.
func matchUnbound(devices []Device, tasks [][]Request) ([][]string, error) {
	// Few hosts have aliases, so at first only the outcome is checked for them.
	ids, err := (&matcher{devices: devices}).match(tasks)
	hasAlias := err != nil && slices.ContainsFunc(devices, func(d Device) bool { return d.State == Free && d.IsAlias() })
	for _, id := range slices.Concat(ids...) {
		i := sort.Search(len(devices), func(i int) bool { return devices[i].ID >= id })
		for ; i < len(devices) && devices[i].ID == id; i++ {
			hasAlias = hasAlias || devices[i].IsAlias()
		}
	}
	if hasAlias {
		return (&matcher{devices: devices, mindAliases: true}).match(tasks)
	}
	return ids, err
}

func (m *matcher) match(tasks [][]Request) ([][]string, error) {
	for task, requests := range tasks {
		for _, r := range requests {
			pools, err := m.poolsFor(r)
			if err != nil {
				return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
			}
			m.requests = append(m.requests, r)
			m.demands = append(m.demands, pick.Demand{Owner: task, Size: r.Size(), Pools: pools})
		}
	}
	sets := m.serveBest()
	if sets == nil {
		room := make([]int, len(m.devices))
		for i := range room {
			room[i] = m.room(i)
		}
		sets = pick.Assign(m.demands, room)
	}
	if sets == nil {
		return nil, fmt.Errorf("%w: there are enough for each request, but not for all together", ErrUnavailable)
	}
	ids := make([][]string, len(sets))
	for i, set := range sets {
		if named := m.requests[i].IDs; len(named) > 0 {
			set = make([]int, len(named))
			for j, id := range named {
				set[j] = m.find(m.requests[i].Class, id)
			}
		}
		for _, d := range set {
			ids[i] = append(ids[i], m.devices[d].ID)
		}
	}
	return ids, nil
}

// matcher refers to devices and requests by index.
type matcher struct {
	devices     []Device
	mindAliases bool
	requests    []Request
	demands     []pick.Demand
}

// room is how many more tasks a free device can take.
func (m *matcher) room(d int) int { return max(m.devices[d].Shares-len(m.devices[d].Holders), 1) }

// find returns -1 if no device of the class has that id or name.
func (m *matcher) find(class, idOrName string) int {
	return slices.IndexFunc(m.devices, func(d Device) bool { return d.Class == class && d.Is(idOrName) })
}

// poolsFor sorts the devices that suit a request by what they must have in
// common, and keeps the pools that are large enough.
func (m *matcher) poolsFor(r Request) ([][]int, error) {
	for _, id := range r.IDs {
		if i := m.find(r.Class, id); i < 0 {
			return nil, fmt.Errorf("no %s with the id %s is plugged in", r.Class, id)
		} else if err := r.Check(m.devices[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", id, err)
		}
	}
	var pools [][]int
	var suitable int
	poolOf := map[string]int{}
	skipAliases := m.mindAliases && len(r.IDs) == 0 && slices.ContainsFunc(m.devices, func(d Device) bool { return r.Fits(d) && !d.IsAlias() })
	for i := range m.devices {
		d := &m.devices[i]
		if d.State != Free || d.Class != r.Class || r.misses(d) > 0 || skipAliases && d.IsAlias() {
			continue
		}
		pool := 0
		if r.Same != "" {
			common := d.attribute(r.Same)
			if _, known := poolOf[common]; !known {
				poolOf[common] = len(pools)
			}
			pool = poolOf[common]
		}
		if pool == len(pools) {
			pools = append(pools, nil)
		}
		pools[pool] = append(pools[pool], i)
		suitable++
	}
	pools = slices.DeleteFunc(pools, func(pool []int) bool { return len(pool) < r.Size() })
	for _, pool := range pools {
		if slices.ContainsFunc(pool, func(d int) bool { return !m.devices[d].LastUsed.IsZero() }) {
			slices.SortStableFunc(pool, func(a, b int) int { return m.devices[a].LastUsed.Compare(m.devices[b].LastUsed) })
		}
	}
	switch {
	case suitable < r.Size():
		return nil, fmt.Errorf("%d of class %s wanted, %d free%s", r.Size(), r.Class, suitable, m.nearestMiss(r))
	case len(pools) == 0:
		return nil, fmt.Errorf("%d of class %s are free, but no %d have the same %s", suitable, r.Class, r.Size(), r.Same)
	default:
		return pools, nil
	}
}

// nearestMiss says why the request does not get the device that fails the fewest of its
// conditions. It is "" if there is no such device.
func (m *matcher) nearestMiss(r Request) string {
	var nearest *Device
	var fewest int
	for i := 0; i < len(m.devices) && (nearest == nil || fewest > 0); i++ {
		d := &m.devices[i]
		if d.Class != r.Class {
			continue
		}
		if n := r.misses(d); (n > 0 || d.State != Free) && (nearest == nil || n < fewest) {
			nearest, fewest = d, n
		}
	}
	if nearest == nil {
		return ""
	}
	return fmt.Sprintf("; %s: %v", nearest.NameOrID(), r.Check(*nearest))
}

// serveBest gives each request in turn its best set, or returns nil.
func (m *matcher) serveBest() [][]int {
	choice := func(i int) int { return len(slices.Concat(m.demands[i].Pools...)) - m.demands[i].Size }
	order := sortedIndexes(len(m.demands), func(a, b int) int { return cmp.Compare(choice(a), choice(b)) })

	sets := make([][]int, len(m.demands))
	// takers lists, for each device, the tasks that have been given it here.
	takers := map[int][]int{}
	for _, i := range order {
		var best []int64
		for _, pool := range m.demands[i].Pools {
			if len(takers) > 0 {
				pool = slices.DeleteFunc(slices.Clone(pool), func(d int) bool {
					return len(takers[d]) >= m.room(d) || slices.Contains(takers[d], m.demands[i].Owner)
				})
			}
			if set, score := m.bestOf(m.requests[i], pool, takers); slices.Compare(score, best) > 0 {
				sets[i], best = set, score
			}
		}
		if best == nil {
			return nil
		}
		for _, d := range sets[i] {
			takers[d] = append(takers[d], m.demands[i].Owner)
		}
	}
	return sets
}

// bestOf returns nil if the pool is too small. score is for comparing pools: how
// many of the set meet each preference, and then all else.
func (m *matcher) bestOf(r Request, pool []int, takers map[int][]int) (set []int, score []int64) {
	// The scales keep the criteria apart for sets of up to 64 devices.
	const (
		mostLoad   = 1<<8 - 1
		linkScale  = 1 << 14
		valueScale = 1 << 36
	)
	if len(pool) < r.Size() {
		return nil, nil
	}
	worth := make([]int64, len(pool))
	for i, d := range pool {
		var preferred int64
		for _, preference := range r.Prefer {
			preferred *= 2
			if preference.Check(m.devices[d]) == nil {
				preferred++
			}
		}
		worth[i] = preferred*valueScale + int64(max(mostLoad-len(m.devices[d].Holders)-len(takers[d]), 0))
	}
	// Links take the square of the pool, and matter only where there is a choice of sets.
	linked := 1 < r.Size() && r.Size() < maxCompared
	keep := r.Size()
	if linked {
		keep = maxCompared
	}
	pool, worth = shortlist(pool, worth, keep)
	links := slices.Repeat([][]int64{make([]int64, len(pool))}, len(pool))
	for i := 0; linked && i < len(pool); i++ {
		links[i] = make([]int64, len(pool))
		for j := range i {
			links[i][j] = linkScale * int64(closeness(&m.devices[pool[i]], &m.devices[pool[j]]))
			links[j][i] = links[i][j]
		}
	}
	set, total := pick.Best(r.Size(), worth, links)
	score = make([]int64, len(r.Prefer))
	for i := range set {
		set[i] = pool[set[i]]
		for j, preference := range r.Prefer {
			if preference.Check(m.devices[set[i]]) == nil {
				score[j]++
			}
		}
	}
	return set, append(score, total%valueScale)
}

// shortlist keeps the n of a pool that are worth most, in their order.
func shortlist(pool []int, worth []int64, n int) (kept []int, keptWorth []int64) {
	if len(pool) <= n {
		return pool, worth
	}
	if slices.IsSortedFunc(worth, func(a, b int64) int { return cmp.Compare(b, a) }) { // as when they are all alike
		return pool[:n], worth[:n]
	}
	order := sortedIndexes(len(pool), func(a, b int) int { return cmp.Compare(worth[b], worth[a]) })
	for _, i := range slices.Sorted(slices.Values(order[:n])) {
		kept, keptWorth = append(kept, pool[i]), append(keptWorth, worth[i])
	}
	return kept, keptWorth
}

// sortedIndexes sorts 0 to n-1, and keeps those that compare equal in order.
func sortedIndexes(n int, compare func(a, b int) int) []int {
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(compare(a, b), cmp.Compare(a, b)) })
	return order
}

const maxLink = 1000

func closeness(a, b *Device) int {
	there, rated := a.Topology.Links[b.ID]
	back, ratedBack := b.Topology.Links[a.ID]
	switch x, y := &a.Topology, &b.Topology; {
	case rated || ratedBack:
		return min(max(there, back, 0), maxLink)
	case x.Group != "" && x.Group == y.Group:
		return 100
	case x.NUMANode != nil && y.NUMANode != nil && *x.NUMANode == *y.NUMANode:
		return 10
	default:
		return 0
	}
}
