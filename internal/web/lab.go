package web

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"

	"github.com/hotbay/hotbay/api"
	"github.com/hotbay/hotbay/internal/jobs"
	"github.com/hotbay/hotbay/internal/show"
)

const (
	// tilesPerPage counts a host that has no device as one.
	tilesPerPage = 120
	maxProblems  = 5
	maxSearch    = 200
)

var errLongSearch = refuse(http.StatusBadRequest, "a search may have at most %d bytes", maxSearch)

// group is a set of states that the lab counts, and filters by.
type group struct{ key, label, icon string }

var groups = [...]group{
	{"free", "Free", "free"},
	{"used", "In use", "claimed"},
	{"reserved", "Reserved", "reserved"},
	{"out", "Out of service", "unhealthy"},
	{"missing", "Missing", "missing"},
}

func groupOf(state api.State) group { return groups[groupIndex(state)] }

func groupIndex(state api.State) int {
	switch state {
	case api.Free:
		return 0
	case api.Claimed, api.Slurm, api.Mesos, api.InUse:
		return 1
	case api.Reserved:
		return 2
	case api.Missing:
		return 4
	default:
		return 3
	}
}

// iconFor is "unknown" for a state of a later release.
func (g group) iconFor(state api.State) string {
	switch {
	case state == api.Cordoned, state == api.Slurm:
		return string(state)
	case g.key == "out" && state != api.Unhealthy:
		return "unknown"
	default:
		return g.icon
	}
}

// unavailable takes the place of free on a host that takes no job, such as a silent or a drained one.
const unavailable api.State = "unavailable"

func stateOn(a *jobs.Agent, d *api.Device) api.State {
	if a.Unavailable != "" && d.State == api.Free {
		return unavailable
	}
	return d.State
}

type labView struct {
	Search, Class, State string
	Classes              []string
	Filters              []choice
	Agents, Devices      int
	Problems             []problem
	MoreProblems         int
	Hosts                []*hostView
	Pager                pager
}

type problem struct{ Host, Source, Message string }

type hostView struct {
	*jobs.Agent
	Tiles []tile
	// Width is how many tiles wide it would like to be.
	Width      int
	SlurmLines []string
	// ShowProblems is true if the list at the top of the page has no room for all.
	ShowProblems bool
	// SlurmShare is the percentage of the cpus that Slurm's jobs hold.
	SlurmShare int
}

// labFilter is a search for words, each of which must be somewhere in a device or in its host.
type labFilter struct {
	words []string
	class string
}

func containsFold(text, word string) bool {
	for i := 0; i+len(word) <= len(text); i++ {
		if (text[i]|0x20 == word[0]|0x20 || text[i] >= 0x80) && strings.EqualFold(text[i:i+len(word)], word) {
			return true
		}
	}
	return false
}

// inAttributes takes a word such as soc=stm32 too.
func inAttributes(attributes map[string]string, word string) bool {
	if name, value, isPair := strings.Cut(word, "="); isPair {
		found, has := attributes[name]
		return has && (value == "" || containsFold(found, value))
	}
	for _, value := range attributes {
		if containsFold(value, word) {
			return true
		}
	}
	return false
}

// on leaves out the words that the host itself has.
func (f labFilter) on(a *jobs.Agent) labFilter {
	f.words = slices.DeleteFunc(slices.Clone(f.words), func(word string) bool { return containsFold(a.Hostname, word) || inAttributes(a.Attributes, word) })
	return f
}

func (f labFilter) takes(d *api.Device, state api.State) bool {
	lacks := func(word string) bool {
		has := func(text string) bool { return containsFold(text, word) }
		return !has(d.Name) && !has(d.ID) && !has(d.Class) && !has(string(state)) && !has(d.Reason) && !inAttributes(d.Attributes, word) &&
			!slices.ContainsFunc(d.Holders, func(h api.Holder) bool { return has(h.User) })
	}
	return (f.class == "" || d.Class == f.class) && !slices.ContainsFunc(f.words, lacks)
}

// labScan goes through a cluster once. It counts everything, and makes tiles only for one page.
type labScan struct {
	labView
	visit   visit
	filter  labFilter
	classes map[string]bool
	counts  [len(groups)]int
	// first is the index of this page's first tile, and matched how many there have been so far.
	first, matched int
}

func loadLab(v visit) (view, error) {
	number, badPage := v.number("page", 1, 1, math.MaxInt32/tilesPerPage)
	cluster, err := v.cluster()
	if err := cmp.Or(badPage, err); err != nil {
		return view{}, err
	} else if len(v.param("q")) > maxSearch {
		return view{}, errLongSearch
	}
	s := labScan{
		labView: labView{Search: v.param("q"), Class: v.param("class"), State: v.param("state"), Agents: len(cluster.Agents)},
		visit:   v, classes: map[string]bool{}, first: (number - 1) * tilesPerPage,
	}
	s.filter = labFilter{strings.Fields(s.Search), s.Class}
	for i := range cluster.Agents {
		s.addProblems(&cluster.Agents[i])
		s.addAgent(&cluster.Agents[i])
	}
	for _, host := range s.Hosts {
		host.ShowProblems = s.MoreProblems > 0
		// A tile then keeps its place while its device is missing.
		slices.SortStableFunc(host.Tiles, func(a, b tile) int { return compareNames(a.NameOrID(), b.NameOrID()) })
	}
	s.Classes = slices.Sorted(maps.Keys(s.classes))
	s.addLinks(number)
	return view{template: "lab", title: "Lab", data: s.labView}, nil
}

func (s *labScan) addProblems(a *jobs.Agent) {
	for _, p := range a.Problems {
		if len(s.Problems) < maxProblems {
			s.Problems = append(s.Problems, problem{a.Hostname, p.Source, p.Message})
		} else {
			s.MoreProblems++
		}
	}
}

func (s *labScan) addAgent(a *jobs.Agent) {
	filter := s.filter.on(a)
	for _, devices := range [][]api.Device{a.Devices, a.Missing} {
		for i := range devices {
			d := &devices[i]
			if d.IsAlias() {
				continue
			}
			s.Devices++
			if i == 0 || d.Class != devices[i-1].Class || devices[i-1].IsAlias() { // a map is slow for 40,000 devices
				s.classes[d.Class] = true
			}
			if !filter.takes(d, stateOn(a, d)) {
				continue
			}
			group := groupIndex(stateOn(a, d))
			s.counts[group]++
			if (s.State == "" || s.State == groups[group].key) && s.isOnPage() {
				host := s.host(a)
				host.Tiles = append(host.Tiles, newTile(s.visit, a, d))
				host.Width = min(len(host.Tiles), 5)
			}
		}
	}
	if len(a.Devices)+len(a.Missing) == 0 && len(filter.words) == 0 && s.Class+s.State == "" && s.isOnPage() {
		s.host(a)
	}
}

// isOnPage counts one more match.
func (s *labScan) isOnPage() bool {
	s.matched++
	return s.first < s.matched && s.matched <= s.first+tilesPerPage
}

// host adds the agent to the page, unless it is the last there.
func (s *labScan) host(a *jobs.Agent) *hostView {
	if len(s.Hosts) > 0 && s.Hosts[len(s.Hosts)-1].Agent == a {
		return s.Hosts[len(s.Hosts)-1]
	}
	host := &hostView{Agent: a, Width: 1, SlurmLines: show.Slurm(a.Slurm), SlurmShare: -1}
	if a.Slurm != nil && a.Slurm.Node != nil && a.Resources["cpus"] > 0 {
		host.SlurmShare = min(100, int(100*float64(a.Slurm.Node.Held.CPUs)/a.Resources["cpus"]))
	}
	s.Hosts = append(s.Hosts, host)
	return host
}

func (s *labScan) addLinks(number int) {
	s.Filters = []choice{{Label: "All", Link: s.visit.linkWith("state", "", "page", ""), Current: s.State == ""}}
	all := 0
	for i, g := range groups {
		all += s.counts[i]
		s.Filters = append(s.Filters, choice{
			Label: g.label, Link: s.visit.linkWith("state", g.key, "page", ""), Current: s.State == g.key, Icon: g.icon, Count: count(s.counts[i]),
		})
	}
	s.Filters[0].Count = count(all)
	s.Pager = numberedPager(s.visit, number, s.matched, tilesPerPage)
}
