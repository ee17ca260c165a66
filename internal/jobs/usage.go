package jobs

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Day is a date in UTC, counted from 1970-01-01.
type Day int

const secondsPerDay = 24 * 60 * 60

// DayOf is the day that has t.
func DayOf(t time.Time) Day { return Day(t.Unix() / secondsPerDay) }

// ParseDay reads a date such as 2026-12-31.
func ParseDay(text string) (Day, error) {
	t, err := time.Parse(time.DateOnly, text)
	if err != nil || DayOf(t) <= 0 {
		return 0, fmt.Errorf("%.40q is not a date such as 2026-12-31", text)
	}
	return DayOf(t), nil
}

// Start is the day's first instant.
func (d Day) Start() time.Time { return time.Unix(int64(d)*secondsPerDay, 0).UTC() }

func (d Day) String() string { return d.Start().Format(time.DateOnly) }

// MarshalText is [Day.String].
func (d Day) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText is [ParseDay].
func (d *Day) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDay(string(text))
	return err
}

// Dimension is something by which usage can be split.
type Dimension string

// The dimensions. A query may have ByDay or ByMonth, but not both.
const (
	ByDay     Dimension = "day"
	ByMonth   Dimension = "month"
	ByUser    Dimension = "user"
	ByProject Dimension = "project"
	ByClass   Dimension = "class"
)

// UsageQuery selects usage. Its zero value is the last 30 days, by user, project and class.
type UsageQuery struct {
	// From and To are both included.
	From, To Day
	By       []Dimension
	// User, Project and Class each keep only that one, if set.
	User, Project, Class string
}

// ParseUsageQuery reads the parameters of GET /v1/usage.
func ParseUsageQuery(values url.Values) (UsageQuery, error) {
	q := UsageQuery{User: values.Get("user"), Project: values.Get("project"), Class: values.Get("class")}
	for name, day := range map[string]*Day{"from": &q.From, "to": &q.To} {
		if text := values.Get(name); text != "" {
			if err := day.UnmarshalText([]byte(text)); err != nil {
				return q, fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if q.To != 0 && q.From > q.To {
		return q, fmt.Errorf("from: %s is after %s", q.From, q.To)
	}
	for name := range strings.FieldsFuncSeq(values.Get("by"), func(r rune) bool { return r == ',' || r == ' ' }) {
		by := Dimension(name)
		if !slices.Contains([]Dimension{ByDay, ByMonth, ByUser, ByProject, ByClass}, by) {
			return q, fmt.Errorf("by: %.40q is not user, project, class, day or month", name)
		}
		if !slices.Contains(q.By, by) {
			q.By = append(q.By, by)
		}
	}
	if slices.Contains(q.By, ByDay) && slices.Contains(q.By, ByMonth) {
		return q, fmt.Errorf("by: give %s or %s, not both", ByDay, ByMonth)
	}
	return q, nil
}

// Values is the reverse of [ParseUsageQuery].
func (q UsageQuery) Values() url.Values {
	var by []string
	for _, dimension := range q.By {
		by = append(by, string(dimension))
	}
	values := url.Values{"user": {q.User}, "project": {q.Project}, "class": {q.Class}, "by": {strings.Join(by, ",")}}
	for name, day := range map[string]Day{"from": q.From, "to": q.To} {
		if day != 0 {
			values.Set(name, day.String())
		}
	}
	maps.DeleteFunc(values, func(_ string, value []string) bool { return value[0] == "" })
	return values
}

// Usage is the answer to GET /v1/usage.
type Usage struct {
	From Day         `json:"from"`
	To   Day         `json:"to"`
	By   []Dimension `json:"by"`
	// KeptFrom is set if the scheduler has forgotten the days before it, and the period has some of those.
	KeptFrom Day `json:"kept_from,omitzero"`
	// Rows are sorted by period, user, project and class. Where nothing ran there is none.
	Rows []UsageRow `json:"rows"`
}

// UsageRow has only the names that the query splits by. Project is also empty for jobs
// with no project, and Class for jobs with no device.
type UsageRow struct {
	// Period is a day or a month, such as 2026-12-31 or 2026-12.
	Period      string  `json:"period,omitzero"`
	User        string  `json:"user,omitzero"`
	Project     string  `json:"project,omitzero"`
	Class       string  `json:"class,omitzero"`
	DeviceHours float64 `json:"device_hours"`
	CPUHours    float64 `json:"cpu_hours"`
}

// Name is the row's value in that dimension.
func (r UsageRow) Name(by Dimension) string {
	switch by {
	case ByUser:
		return r.User
	case ByProject:
		return r.Project
	case ByClass:
		return r.Class
	default:
		return r.Period
	}
}
