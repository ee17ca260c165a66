package api

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// maxBindings is how many choices of values [Match] tries for requests that are bound together.
const maxBindings = 1000

// boundGroup is two or more requests of one task that have the same [Request.Same].
type boundGroup struct {
	task      int
	attribute string
}

// BindsRequests reports whether only an executor with [FeatureBoundRequests] heeds the whole spec.
func (s Spec) BindsRequests() bool { return boundGroups([][]Request{s.Devices}) != nil }

func boundGroups(tasks [][]Request) (groups []boundGroup) {
	for task, requests := range tasks {
		for i, r := range requests {
			group := boundGroup{task, r.Same}
			if r.Same != "" && !slices.Contains(groups, group) && slices.ContainsFunc(requests[:i], group.has) {
				groups = append(groups, group)
			}
		}
	}
	return groups
}

func (g boundGroup) has(r Request) bool { return r.Same == g.attribute }

// bind returns the tasks with the group's requests held to one value.
func (g boundGroup) bind(tasks [][]Request, value string) [][]Request {
	bound := slices.Clone(tasks)
	bound[g.task] = slices.Clone(tasks[g.task])
	for i, r := range bound[g.task] {
		if g.has(r) {
			bound[g.task][i].Where = append(slices.Clip(r.Where), Constraint{g.attribute, "=", []string{value}})
		}
	}
	return bound
}

// values returns those with which the group's task could be served if it were alone,
// the most preferred first.
func (g boundGroup) values(devices []Device, requests []Request) []string {
	first := requests[slices.IndexFunc(requests, g.has)]
	candidates := map[string]bool{}
	for _, d := range devices {
		if value := d.attribute(g.attribute); value != "" && d.State == Free && first.Fits(d) {
			candidates[value] = true
		}
	}
	scores := map[string][]int64{}
	for value := range candidates {
		if picks, err := matchUnbound(devices, boundGroup{0, g.attribute}.bind([][]Request{requests}, value)); err == nil {
			scores[value] = scoreOf(devices, requests, picks)
		}
	}
	return slices.SortedFunc(maps.Keys(scores), func(a, b string) int {
		return cmp.Or(slices.Compare(scores[b], scores[a]), cmp.Compare(a, b))
	})
}

// scoreOf has how many picks meet each preference, and then how long ago they were used.
func scoreOf(devices []Device, requests []Request, picks [][]string) []int64 {
	score := make([]int64, maxPreferences+1)
	for i, r := range requests {
		for _, id := range picks[i] {
			at, _ := slices.BinarySearchFunc(devices, id, func(d Device, id string) int { return cmp.Compare(d.ID, id) })
			for j, preference := range r.Prefer[:min(len(r.Prefer), maxPreferences)] {
				if ok, _ := preference.holdsFor(devices[at]); ok {
					score[j]++
				}
			}
			score[maxPreferences] -= devices[at].LastUsed.UnixMilli()
		}
	}
	return score
}

// matchBound gives each group in turn a value, and goes back if that leaves a later one without.
func matchBound(devices []Device, tasks [][]Request, groups []boundGroup) ([][]string, error) {
	if _, err := matchUnbound(devices, tasks); err != nil {
		return nil, err
	}
	values := make([][]string, len(groups))
	for i, g := range groups {
		values[i] = g.values(devices, tasks[g.task])
	}
	tries, furthest := 0, 0
	var search func(tasks [][]Request, i int) [][]string
	search = func(tasks [][]Request, i int) [][]string {
		furthest = max(furthest, i)
		for _, value := range values[i] {
			tries++
			if tries > maxBindings {
				break
			}
			bound := groups[i].bind(tasks, value)
			picks, err := matchUnbound(devices, bound)
			if err == nil && i+1 < len(groups) {
				picks = search(bound, i+1)
			}
			if picks != nil {
				return picks
			}
		}
		return nil
	}
	if picks := search(tasks, 0); picks != nil {
		return picks, nil
	}
	return nil, fmt.Errorf("%w: there are enough for each request, but not all with the same %s", ErrUnavailable, groups[furthest].attribute)
}
