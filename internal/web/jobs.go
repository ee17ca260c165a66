package web

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

const (
	jobsPerPage = 50
	// jobsPerGlance is for each list, where there are several.
	jobsPerGlance = 12
)

// jobList is one of the lists that the page of jobs has.
type jobList struct {
	key, title string
	states     []jobs.State
}

func jobLists() []jobList {
	return []jobList{
		{"running", "Running", []jobs.State{jobs.Starting, jobs.Running}},
		{"waiting", "Waiting", []jobs.State{jobs.Waiting}},
		{"ended", "Ended", []jobs.State{jobs.Finished, jobs.Failed, jobs.Killed}},
	}
}

type jobsView struct {
	Name, User, Project, State string
	Array                      jobs.ID
	Filters                    []choice
	Tables                     []jobTable
	Filtered                   bool
}

type jobTable struct {
	Title string
	Rows  []jobRow
	// More leads to the whole list, and Pager through it.
	More  string
	Pager pager
}

// jobRow is a job, as a list shows it.
type jobRow struct {
	jobs.Job
	clock
	// Took is for a job that has ended, and Waited for one that waits.
	Took, Waited string
	Bar          []segment
}

// segment is one state's share of an array.
type segment struct {
	State    jobs.State
	X, Width string
}

func newJobRow(job jobs.Job) jobRow {
	row := jobRow{Job: job, clock: clockOf(job)}
	if started := job.Last().Started; job.State.Ended() && !started.IsZero() {
		row.Took = span(cmp.Or(job.Last().Ended, job.Ended).Sub(started))
	} else if job.State == jobs.Waiting {
		row.Waited = roughly(time.Since(cmp.Or(job.Last().Ended, job.Submitted)))
	}
	p, before := job.Progress, 0
	for i, n := range []int{p.Finished, p.Failed, p.Killed, p.Running} {
		if n > 0 {
			state := []jobs.State{jobs.Finished, jobs.Failed, jobs.Killed, jobs.Running}[i]
			row.Bar = append(row.Bar, segment{state, percent(float64(before), float64(p.Total)), percent(float64(n), float64(p.Total))})
		}
		before += n
	}
	return row
}

// Wants says which devices the job asks for, as in "2 × gpu".
func (r jobRow) Wants() string {
	var wants []string
	for _, request := range r.Devices {
		wants = append(wants, cmp.Or(strings.Join(request.IDs, ", "), fmt.Sprintf("%d × %s", request.Size(), request.Class)))
	}
	return strings.Join(wants, ", ")
}

// Title is its name or, where the viewer may see that, the start of its command.
func (r jobRow) Title() string {
	const longest = 60
	command := []rune(shellWords(r.Command[:min(len(r.Command), longest)]))
	if len(command) > longest {
		command = append(command[:longest], '…')
	}
	return cmp.Or(r.Name, string(command), "unnamed")
}

func loadJobs(v visit) (view, error) {
	from, badFrom := v.number("from", 0, 0, math.MaxInt)
	array, badArray := v.number("array", 0, 0, math.MaxInt)
	page := jobsView{Name: v.param("name"), User: v.param("user"), Project: v.param("project"), State: v.param("state"), Array: jobs.ID(array)}
	lists := slices.DeleteFunc(jobLists(), func(l jobList) bool { return page.State != "" && page.State != l.key })
	switch err := cmp.Or(badFrom, badArray); {
	case err != nil:
		return view{}, err
	case max(len(page.Name), len(page.User), len(page.Project)) > maxSearch:
		return view{}, errLongSearch
	case len(lists) == 0:
		return view{}, refuse(http.StatusBadRequest, "state: expected running, waiting or ended")
	}
	filter := jobs.Filter{User: page.User, Project: page.Project, Array: page.Array}
	if page.Name != "" {
		filter.Name = strings.TrimSuffix(page.Name, "*") + "*"
	}
	page.Filtered = !filter.IsEmpty()
	var totals jobs.Totals
	for _, list := range lists {
		filter.States = list.states
		query := jobs.Query{Filter: filter, Fold: array == 0, Limit: jobsPerGlance, Newest: list.key != "waiting"}
		if list.key == "ended" {
			query.Ended = jobs.AllEnded
		}
		if page.State != "" {
			query.Limit, query.From = jobsPerPage, jobs.ID(from)
		}
		found, err := v.api.Page(v.Context(), query)
		if err != nil {
			return view{}, err
		}
		totals = *cmp.Or(found.Totals, &totals)
		if page.State == "" { // an array is in each list for which it has points
			found.Jobs = slices.DeleteFunc(found.Jobs, func(job jobs.Job) bool { return !slices.Contains(list.states, job.State) })
		}
		if len(found.Jobs) > 0 || found.Next != 0 {
			page.Tables = append(page.Tables, newJobTable(v, list, found))
		}
	}
	page.Filters = jobFilters(v, totals, !page.Filtered)
	return view{template: "jobs", title: "Jobs", data: page}, nil
}

func newJobTable(v visit, list jobList, found jobs.List) jobTable {
	table := jobTable{Title: list.title}
	for _, job := range found.Jobs {
		table.Rows = append(table.Rows, newJobRow(job))
	}
	if found.Next != 0 && v.param("state") == "" {
		table.More = v.linkWith("state", list.key, "from", "")
	} else if found.Next != 0 {
		table.Pager.Next = v.linkWith("from", fmt.Sprint(found.Next))
	}
	if v.param("from") != "" {
		table.Pager.First = v.linkWith("from", "")
	}
	return table
}

// jobFilters has no counts while a filter is set, since the totals ignore that.
func jobFilters(v visit, totals jobs.Totals, counted bool) []choice {
	filters := []choice{{Label: "All", Link: v.linkWith("state", "", "from", ""), Current: v.param("state") == ""}}
	counts := map[string]string{"running": count(totals.Running), "waiting": count(totals.Waiting)}
	for _, list := range jobLists() {
		c := choice{Label: list.title, Link: v.linkWith("state", list.key, "from", ""), Current: v.param("state") == list.key, Icon: list.key}
		if counted {
			c.Count = counts[list.key]
		}
		filters = append(filters, c)
	}
	return filters
}
