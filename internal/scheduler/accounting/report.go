package accounting

import (
	"cmp"
	"slices"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

const defaultDays = 30

// Report answers a query. The runs that have not ended count until now.
func (l Ledger) Report(query jobs.UsageQuery, running []Run, now time.Time) jobs.Usage {
	query.To = cmp.Or(query.To, max(jobs.DayOf(now), query.From))
	query.From = cmp.Or(query.From, max(query.To-defaultDays+1, 1))
	if len(query.By) == 0 {
		query.By = []jobs.Dimension{jobs.ByUser, jobs.ByProject, jobs.ByClass}
	}
	usage := jobs.Usage{From: query.From, To: query.To, By: query.By}
	if query.From < l.keptFrom {
		usage.KeptFrom = l.keptFrom
		query.From = l.keptFrom
	}

	sums := sums{query, map[Key]Amount{}}
	for day, rows := range l.days {
		if sums.hasDay(day) {
			for key, amount := range rows {
				sums.add(key, amount)
			}
		}
	}
	for _, run := range running {
		run.end = now
		for key, amount := range run.rows() {
			sums.add(key, amount)
		}
	}
	usage.Rows = sums.rows()
	return usage
}

// sums adds up the rows that a query selects, by the dimensions that it names.
type sums struct {
	query   jobs.UsageQuery
	byGroup map[Key]Amount
}

func (s sums) hasDay(day jobs.Day) bool { return s.query.From <= day && day <= s.query.To }

func (s sums) add(key Key, amount Amount) {
	matches := func(wanted, name string) bool { return wanted == "" || wanted == name }
	if !s.hasDay(key.Day) || !matches(s.query.User, key.User) || !matches(s.query.Project, key.Project) || !matches(s.query.Class, key.Class) {
		return
	}
	var group Key
	for _, by := range s.query.By {
		switch by {
		case jobs.ByDay:
			group.Day = key.Day
		case jobs.ByMonth:
			group.Day = key.Day - jobs.Day(key.Day.Start().Day()-1)
		case jobs.ByUser:
			group.User = key.User
		case jobs.ByProject:
			group.Project = key.Project
		case jobs.ByClass:
			group.Class = key.Class
		}
	}
	s.byGroup[group] = s.byGroup[group].plus(amount)
}

func (s sums) rows() []jobs.UsageRow {
	hour := time.Hour.Seconds()
	rows := make([]jobs.UsageRow, 0, len(s.byGroup))
	for group, amount := range s.byGroup {
		rows = append(rows, jobs.UsageRow{
			Period: s.period(group.Day), User: group.User, Project: group.Project, Class: group.Class,
			DeviceHours: amount.DeviceSeconds / hour, CPUHours: amount.CPUSeconds / hour,
		})
	}
	slices.SortFunc(rows, func(a, b jobs.UsageRow) int {
		return cmp.Or(cmp.Compare(a.Period, b.Period), cmp.Compare(a.User, b.User), cmp.Compare(a.Project, b.Project), cmp.Compare(a.Class, b.Class))
	})
	return rows
}

func (s sums) period(day jobs.Day) string {
	switch {
	case slices.Contains(s.query.By, jobs.ByDay):
		return day.String()
	case slices.Contains(s.query.By, jobs.ByMonth):
		return day.Start().Format("2006-01")
	default:
		return ""
	}
}
