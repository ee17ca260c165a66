package jobs

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxPage is the largest limit of a query.
	MaxPage = 1000
	// AllEnded is the Ended of a query that leaves out none.
	AllEnded = math.MaxInt32
)

// Filter chooses the jobs that match each field that is set.
type Filter struct {
	User    string `json:"user,omitzero"`
	Project string `json:"project,omitzero"`
	// Name is a whole name or, with * at its end, the start of one.
	Name string `json:"name,omitzero"`
	// States matches a job that is in any of them. An array counts as waiting while any of its points does.
	States []State `json:"states,omitempty"`
	// Array matches the points of that array, and not the array itself.
	Array ID `json:"array,omitzero"`
}

// Check says what is wrong with the filter, if anything.
func (f Filter) Check() error {
	all := []State{Waiting, Starting, Running, Finished, Failed, Killed}
	if len(f.States) > len(all) {
		return fmt.Errorf("state: there are only %d", len(all))
	}
	for _, state := range f.States {
		if !slices.Contains(all, state) {
			return fmt.Errorf("state: expected waiting, starting, running, finished, failed or killed, got %.40q", state)
		}
	}
	return nil
}

// IsEmpty reports whether the filter matches every job.
func (f Filter) IsEmpty() bool {
	return f.User == "" && f.Project == "" && f.Name == "" && len(f.States) == 0 && f.Array == 0
}

// Matches reports whether the filter chooses the job.
func (f Filter) Matches(job *Job) bool {
	start, isPrefix := strings.CutSuffix(f.Name, "*")
	return (f.User == "" || f.User == job.User) &&
		(f.Project == "" || f.Project == job.Project) &&
		(f.Name == "" || f.Name == job.Name || isPrefix && strings.HasPrefix(job.Name, start)) &&
		(len(f.States) == 0 || slices.Contains(f.States, job.State) || job.Progress.Waiting > 0 && slices.Contains(f.States, Waiting)) &&
		(f.Array == 0 || f.Array == job.Point.Array)
}

// Query is the parameters of GET /v1/jobs.
type Query struct {
	Filter
	// Fold leaves the points of arrays out, so that each array is one row.
	Fold bool
	// Ended is how many of the matching jobs that have ended are listed: those that did so last.
	Ended int
	// Limit, if set, makes the answer a page of at most that many jobs.
	Limit int
	// From, if set, is the id at which the list starts.
	From ID
	// Newest lists the highest id first.
	Newest bool
}

// Matches reports whether the query's filter, and Fold, choose the job.
func (q Query) Matches(job *Job) bool {
	return q.Filter.Matches(job) && (!q.Fold || job.Point.Array == 0)
}

// ParseQuery reads the parameters. It ignores those that it does not know.
func ParseQuery(values url.Values) (Query, error) {
	var problems []error
	number := func(name string, fallback int64) int64 {
		text := values.Get(name)
		if text == "" {
			return fallback
		}
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < 0 {
			problems = append(problems, fmt.Errorf("%s: %.40q is not a whole number from 0 up", name, text))
		}
		return n
	}
	flag := func(name string) bool {
		text := values.Get(name)
		if text != "" && text != "true" && text != "false" {
			problems = append(problems, fmt.Errorf("%s: expected true or false, got %.40q", name, text))
		}
		return text == "true"
	}
	q := Query{
		Filter: Filter{User: values.Get("user"), Project: values.Get("project"), Name: values.Get("name"), Array: ID(number("array", 0))},
		Ended:  int(min(number("ended", AllEnded), AllEnded)), Limit: int(min(number("limit", 0), MaxPage)),
		From: ID(number("from", 0)), Fold: flag("fold"), Newest: flag("newest"),
	}
	if states := values.Get("state"); states != "" {
		for state := range strings.SplitSeq(states, ",") {
			q.States = append(q.States, State(state))
		}
	}
	return q, errors.Join(append(problems, q.Check())...)
}

// Values is the reverse of [ParseQuery].
func (q Query) Values() url.Values {
	values := url.Values{"ended": {strconv.Itoa(q.Ended)}}
	set := func(name, value, unset string) {
		if value != unset {
			values.Set(name, value)
		}
	}
	states := make([]string, len(q.States))
	for i, state := range q.States {
		states[i] = string(state)
	}
	set("user", q.User, "")
	set("project", q.Project, "")
	set("name", q.Name, "")
	set("state", strings.Join(states, ","), "")
	set("array", fmt.Sprint(q.Array), "0")
	set("limit", strconv.Itoa(q.Limit), "0")
	set("from", fmt.Sprint(q.From), "0")
	set("fold", strconv.FormatBool(q.Fold), "false")
	set("newest", strconv.FormatBool(q.Newest), "false")
	return values
}

// List is the answer to GET /v1/jobs.
type List struct {
	Jobs []Job `json:"jobs"`
	// Next is the From of the next page, if there is one.
	Next ID `json:"next,omitzero"`
	// Totals comes with a page.
	Totals *Totals `json:"totals,omitzero"`
}

// Totals counts all the jobs that have not ended, whatever the filter. An array counts as its points.
type Totals struct {
	Waiting int `json:"waiting"`
	// Running includes those that are starting.
	Running int `json:"running"`
}

// Killings is the answer to POST /v1/jobs/kill, whose body is a [Filter].
type Killings struct {
	// Jobs is how many will end that would not have. An array counts as its points.
	Jobs int `json:"jobs"`
}
