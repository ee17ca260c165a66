package web

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/hotbay/hotbay/internal/jobs"
)

const (
	// maxSeries is how many projects, classes or users have a chart of their own.
	maxSeries = 8
	// longestInDays is the longest period that has a bar for each day.
	longestInDays = 92
)

type usageView struct {
	Unit, From, To string
	Periods, Units []choice
	Total          series
	Ticks          []string
	Breakdowns     []breakdown
	Command        []string
}

// breakdown has a chart for each name. They share one scale, so no colour has to tell them apart.
type breakdown struct {
	Title  string
	Series []series
}

type series struct {
	Name  string
	Hours float64
	// Share is a percentage of the total.
	Share  int
	values []float64
	Bars   []bar
}

// bar is in a drawing whose sides are 100%.
type bar struct{ X, Y, Width, Height, Title string }

// usageChart turns rows into series that have a value for each period.
type usageChart struct {
	periods []string
	cpu     bool
}

func loadUsage(v visit) (view, error) {
	days, err := v.number("days", 30, 1, 3660)
	if err != nil {
		return view{}, err
	}
	to := jobs.DayOf(time.Now())
	from, step := to-jobs.Day(days-1), jobs.ByDay
	if days > longestInDays {
		step = jobs.ByMonth
	}
	c := usageChart{periods: periodsOf(from, to, step), cpu: v.param("unit") == "cpu"}
	page := newUsageView(v, days, c.cpu)
	page.From, page.To = c.periods[0], c.periods[len(c.periods)-1]
	page.Command = []string{"hotbay usage", fmt.Sprintf("--by %s,project,class", step), "--from " + from.String(), "--to " + to.String()}
	for _, by := range []jobs.Dimension{jobs.ByProject, jobs.ByClass, jobs.ByUser} {
		usage, err := v.api.Usage(v.Context(), jobs.UsageQuery{From: from, To: to, By: []jobs.Dimension{step, by}})
		if err != nil {
			return view{}, err
		}
		all := c.seriesOf(usage.Rows, by)
		page.Total = c.sum("", all)
		page.Breakdowns = append(page.Breakdowns, breakdown{"By " + string(by), c.drawAll(all, page.Total.Hours)})
	}
	top := roundUp(slices.Max(page.Total.values))
	page.Total.Bars = c.draw(page.Total, top)
	page.Ticks = []string{hours(top), hours(top / 2), "0"}
	return view{template: "usage", title: "Usage", data: page}, nil
}

func newUsageView(v visit, days int, cpu bool) usageView {
	page := usageView{Unit: "device-hours", Units: []choice{
		{Label: "Devices", Link: v.linkWith("unit", ""), Current: !cpu}, {Label: "CPUs", Link: v.linkWith("unit", "cpu"), Current: cpu},
	}}
	if cpu {
		page.Unit = "CPU-hours"
	}
	for _, n := range []int{7, 30, 90, 365} {
		page.Periods = append(page.Periods, choice{Label: plural(n, "day"), Link: v.linkWith("days", strconv.Itoa(n)), Current: n == days})
	}
	return page
}

func periodsOf(from, to jobs.Day, step jobs.Dimension) (periods []string) {
	for day := from; day <= to; day++ {
		if step == jobs.ByMonth {
			periods = append(periods, day.Start().Format("2006-01"))
		} else {
			periods = append(periods, day.String())
		}
	}
	return slices.Compact(periods)
}

// seriesOf has the largest first, and none that is all zero.
func (c usageChart) seriesOf(rows []jobs.UsageRow, by jobs.Dimension) []series {
	byName := map[string]series{}
	for _, row := range rows {
		value := row.DeviceHours
		if c.cpu {
			value = row.CPUHours
		}
		at, known := slices.BinarySearch(c.periods, row.Period)
		if !known || value <= 0 {
			continue
		}
		name := nameOf(row, by)
		s, seen := byName[name]
		if !seen {
			s = series{Name: name, values: make([]float64, len(c.periods))}
		}
		s.Hours += value
		s.values[at] += value
		byName[name] = s
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b series) int { return cmp.Or(cmp.Compare(b.Hours, a.Hours), cmp.Compare(a.Name, b.Name)) })
}

func nameOf(row jobs.UsageRow, by jobs.Dimension) string {
	switch by {
	case jobs.ByProject:
		return cmp.Or(row.Project, "no project")
	case jobs.ByClass:
		return cmp.Or(row.Class, "no device")
	default:
		return row.User
	}
}

func (c usageChart) sum(name string, all []series) series {
	sum := series{Name: name, values: make([]float64, len(c.periods))}
	for _, s := range all {
		sum.Hours += s.Hours
		for i, value := range s.values {
			sum.values[i] += value
		}
	}
	return sum
}

func (c usageChart) drawAll(all []series, total float64) []series {
	if len(all) > maxSeries {
		rest := all[maxSeries-1:]
		all = append(all[:maxSeries-1], c.sum(plural(len(rest), "other"), rest))
	}
	var top float64
	for _, s := range all {
		top = max(top, slices.Max(s.values))
	}
	for i := range all {
		all[i].Bars = c.draw(all[i], top)
		all[i].Share = int(math.Round(100 * all[i].Hours / total))
	}
	return all
}

func (c usageChart) draw(s series, top float64) (bars []bar) {
	const gap, lowest = 0.2, 0.02
	slots := float64(len(s.values))
	for i, value := range s.values {
		if value > 0 {
			height := max(value, lowest*top)
			bars = append(bars, bar{
				X: percent(float64(i)+gap/2, slots), Width: percent(1-gap, slots), Y: percent(top-height, top), Height: percent(height, top),
				Title: c.periods[i] + ": " + hours(value) + " h",
			})
		}
	}
	return bars
}

// roundUp gives the top of an axis, whose half is a round number too.
func roundUp(n float64) float64 {
	n = max(n, 0.1)
	power := math.Pow(10, math.Floor(math.Log10(n)))
	for _, factor := range []float64{1, 1.2, 1.6, 2, 3, 4, 6, 8} {
		if n <= factor*power {
			return factor * power
		}
	}
	return 10 * power
}
