package web

import (
	"fmt"
	"slices"
	"testing"

	"github.com/hotbay/hotbay/internal/jobs"
)

func TestChartsShareAScaleAndLoseNoHour(t *testing.T) {
	c := usageChart{periods: []string{"2027-01-01", "2027-01-02"}}
	rows := []jobs.UsageRow{{Period: "2027-01-01", DeviceHours: 10}, {Period: "2027-01-02", DeviceHours: 20}, {Period: "2027-01-02", Project: "idle", CPUHours: 5}}
	for i := range 10 {
		rows = append(rows, jobs.UsageRow{Period: "2027-01-02", Project: fmt.Sprint("p", i), DeviceHours: 1})
	}
	var got []string
	for _, s := range c.drawAll(c.seriesOf(rows, jobs.ByProject), 40) {
		got = append(got, fmt.Sprint(s.Name, " ", s.Hours, " ", s.Share, " ", s.Bars[0].X, " ", s.Bars[0].Height))
	}
	if want := []string{"no project 30 75 5.00% 50.00%", "p0 1 3 55.00% 5.00%"}; len(got) != maxSeries || !slices.Equal(got[:2], want) || got[maxSeries-1] != "4 others 4 10 55.00% 20.00%" {
		t.Errorf("got %q", got)
	}
}
